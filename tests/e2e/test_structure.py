"""The structure check: each rule fails on a small made-up tree, and the built chips keep their prefixes."""
import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / ".ci" / "structure.py"

GOOD_TREE = {
    "base/numbers.h": "#include <ork/runtime.h>\n",
    "base/pool.h": "struct pool { int size; };\n",
    "base/map.h": '#include "base/pool.h"\n',
    "npu/rk1/register_table.h": "    X(CNA, DATA_SIZE0, 0x1020) \\\n    X(CNA, DATA_SIZE0, DATAIN_WIDTH, 16, 11)\n"
                                "    X(CNA, S_POINTER, 0x1004)\n",
    "npu/rk1/sim/core.h": '#include "base/numbers.h"\nint rk1_run(void) { return CNA_DATAIN_WIDTH; }\n',
    "npu/rk1/shared.h": '#include "npu/rk1/sim/core.h"\n',
    "npu/rk2/register_table.h": "    X(DPU, WIDTH, 0x4030)\n    X(CNA, S_POINTER, 0x1004)\n",
    "backend/rk2/emit.c": "int shared_name = REG_CNA_S_POINTER;\n",
    "npu/chips.c": '#include "npu/rk1/target.h"\nvoid *chip = &rk1_target;\n',
    "ir/graph.h": '#include "base/map.h"\n/* struct pool { */ struct pool *pool;\nchar *text = "struct pool {";\n',
    "backend/rk1/emit.c": '#include "ir/graph.h"\n#include "npu/rk1/register_table.h"\nint r = REG_CNA_DATA_SIZE0;\n',
    "tools/support/options.h": '#include "ir/graph.h"\n',
    "tools/orkc.c": "#include <ork/compiler.h>\n",
    "examples/app.c": '#include "support.h"\n',
    "tests/test.c": '#include "npu/rk1/sim/core.h"\nstruct pool { int rk1_size; };\n',
}

BREAKS = [
    ("ir/x.c", '#include "passes/passes.h"', "ir/ does not build on passes/"),
    ("ir/x.c", "#  include <passes/passes.h>", "ir/ does not build on passes/"),
    ("ir/x.c", '#include "ir/../passes/passes.h"', "write the path from the root"),
    ("passes/x.c", '#include "frontend/lang.h"', "passes/ does not build on frontend/"),
    ("frontend/x.y", '#include "passes/passes.h"', "frontend/ does not build on passes/"),
    ("tools/x.c", '#include "tests/unit.h"', "tools/ does not build on tests/"),
    ("examples/x.c", '#include "base/numbers.h"', "only the public headers"),
    ("npu/rk1/sim/x.c", '#include "backend/rk1/emit.h"', "npu/ does not build on backend/"),
    ("npu/x.c", '#include "base/diag.h"', "reaches base/diag.h"),
    ("runtime/x.c", '#include "base/map.h"', "reaches base/pool.h"),
    ("backend/rk1/x.c", '#include "npu/rk1/shared.h"', "reaches npu/rk1/sim/core.h"),
    ("tools/orkc/x.c", '#include "tools/support/options.h"', "reaches ir/graph.h"),
    ("passes/x.c", '#include "npu/rk1/register_table.h"', "from outside the rk1 folders"),
    ("npu/rk2/x.c", '#include "npu/rk1/register_table.h"', "from outside the rk1 folders"),
    ("passes/x.c", "int width = CNA_DATAIN_WIDTH;", "names CNA_DATAIN_WIDTH"),
    ("lab/x.c", "/* As in CNA_DATA_SIZE0. */", "names CNA_DATA_SIZE0"),
    ("backend/chips.c", "int r = REG_CNA_DATA_SIZE0;", "names REG_CNA_DATA_SIZE0"),
    ("runtime/rk1.c", "int banks = RK1_BANKS;", "names RK1_BANKS"),
    ("passes/chips.c", "void *chip = &rk1_target;", "names rk1_target"),
    ("passes/x.c", "static struct pool { int other; } pools[2];", "the tag pool is also defined at base/pool.h:1"),
    ("examples/x.c", "union __attribute__((packed)) pool\n{ int other; };", "the tag pool is also defined"),
]


def check(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)


def make_tree(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def test_a_good_tree_passes(tmp_path):
    make_tree(tmp_path, GOOD_TREE)
    done = check(tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("path, text, message", BREAKS)
def test_each_break_is_named_with_its_line(tmp_path, path, text, message):
    make_tree(tmp_path, {**GOOD_TREE, path: f"/* Two\n * lines. */\n{text}\n"})
    done = check(tmp_path)
    assert done.returncode == 1
    [problem] = done.stdout.splitlines()
    assert problem.startswith(f"{path}:3: ") and message in problem


def test_a_tree_without_registers_does_not_pass_by_default(tmp_path):
    assert "no npu/*/register_table.h" in check(tmp_path).stderr
    make_tree(tmp_path, {"npu/rk1/register_table.h": "REGISTER(CNA, DATA_SIZE0, 0x1020)\n"})
    done = check(tmp_path)
    assert done.returncode == 1 and "no register was found" in done.stderr


def test_an_external_symbol_needs_the_prefix(tmp_path):
    source = tmp_path / "npu/rk1/x.c"
    make_tree(tmp_path, {**GOOD_TREE, "npu/rk1/x.c": "static int own;\nint rk1_good;\nint bad(void) { return own; }\n"})
    build = tmp_path / "build"
    command = f"cc -o x.o -c {source}"
    entry = {"directory": str(build), "file": str(source), "command": command}
    make_tree(build, {"compile_commands.json": json.dumps([entry])})
    subprocess.run(command.split(), cwd=build, check=True)
    done = check(tmp_path, "--build", build)
    assert done.returncode == 1
    assert done.stdout.splitlines() == ["npu/rk1/x.c: bad is external, so it must start with rk1_",
                                        f"{build}: nothing is compiled from the rk2 folders"]
