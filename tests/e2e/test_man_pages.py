"""Each command's man page lists the options that its --help does."""

import re

import pytest


def long_options(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


@pytest.mark.parametrize("command", ["orkc", "ork-generate", "ork-run", "ork-trace", "ork-selftest"])
def test_man_page_describes_exactly_the_options_of_help(tools, command):
    page = (tools.root / "docs" / "man" / f"{command}.1").read_text().replace("\\-", "-")
    tags = "\n".join(re.findall(r"^\.TP\n(.*)$", page, re.MULTILINE))
    another_commands_option = rf"(?!{command} )\bork(c|-[a-z]+) --[a-z-]+"
    usage = re.sub(another_commands_option, "", tools.run(command, "--help").stdout)
    assert long_options(tags) == long_options(usage)
