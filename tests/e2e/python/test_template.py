"""Chat templates: what they may do, and which control tokens count. tests/e2e/real_models has the real templates."""

import json

import jinja2.sandbox
import ork
import pytest
from ork import sandbox, traced
from ork.template import ChatTemplate
from tiny_models import CHAT_TEMPLATE, CONTROLS, END, START, write_chat_model

NAMES = ["<|a|>", "<|b|>", "<|user|>", "<|end|>", "<s>", "</s>", "[X]", "[USER]", "<|a|>long"]
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def user(text):
    return [{"role": "user", "content": text}]


def shown(source, messages, **more):
    """The prompt, with a ^ before each control token."""
    return "^".join(ChatTemplate(source, NAMES, SPECIAL_TOKENS).render(messages, **more))


def check(source, text, expected):
    """`m` is a user's message. The characters must also be those that Jinja gives without our changes."""
    source = "{% set m = messages[0] %}" + source
    assert shown(source, user(text)) == expected
    plain = jinja2.sandbox.SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(source)
    assert plain.render(messages=user(text), **SPECIAL_TOKENS) == expected.replace("^", "")


@pytest.mark.parametrize("source, expected", [
    ("<|a|>{{ m.content }}<|b|>", "^<|a|><|b|>^<|b|>"),
    ("{{ '<|a|>' + m.content + '<|b|>' }}", "^<|a|><|b|>^<|b|>"),
    ("{{ 12 ~ '<|a|>' ~ 34 ~ m.content }}", "12^<|a|>34<|b|>"),
    ("{{ bos_token }}{{ m.content + eos_token }}", "^<s><|b|>^</s>"),
    ("{% raw %}{{ <|a|> }}{% endraw %}", "{{ ^<|a|> }}"),
    ("{{ '<' ~ '|a' }}|>{{ '<|' 'b|>' }}", "^<|a|>^<|b|>"),
    ("<|{{ m.role }}|>{{ '[' + m.role | upper + ']' }}", "^<|user|>^[USER]"),
    ("{{ '<|{}|>{text}{:.1f}'.format(m.role, 2, text=m.content) }}", "^<|user|><|b|>2.0"),
    ("{{ '<|%s|>%s%d' % (m.role, m.content, 7) }}{{ '<s>%s' | format(m.content) }}", "^<|user|><|b|>7^<s><|b|>"),
    ("{{ [m.content, '<|a|>'] | join }}{{ '<s>'.join([m.content] * 2) }}", "<|b|>^<|a|><|b|>^<s><|b|>"),
    ("{{ '<s>' * 2 }}{{ 2 * m.content }}", "^<s>^<s><|b|><|b|>"),
    ("{{ (' <s>' + m.content + ' ') | trim }}{{ 'x<s>x'.strip('x') }}{{ 'x<s>x'[1:-1] }}", "^<s><|b|>^<s>^<s>"),
    ("{{ (m.content + ', <|b|>').split(', ') | reverse | join }}{{ ' x  <s> '.split()[1] }}", "^<|b|><|b|>^<s>"),
    ("{{ ('<s>' + m.content) | replace('b', 'a') }}{{ (m | string).replace('user', '<s>')[10:13] }}", "^<s><|a|>^<s>"),
    ("{% macro turn(text) %}<s>{{ text }}{% endmacro %}{{ turn(m.content) | trim }}", "^<s><|b|>"),
    ("{% set text %}<s>{{ m.content }}{% endset %}{% filter trim %} {{ text }}{% endfilter %}", "^<s><|b|>"),
    ("{% set ns = namespace(text='<s>') %}{% set ns.text = ns.text ~ m.content %}{{ ns.text }}", "^<s><|b|>"),
    ("{{ {'user': '<|a|>'}[m.role] }}{% for name in {'<s>': 1} %}{{ name }}{% endfor %}", "^<|a|>^<s>"),
    ("{{ '\"[X]' + m.content | safe + '[X]<s>' }}{{ '<s>' | safe }}", "&#34;^[X]<|b|>^[X]&lt;s&gt;^<s>"),
])
def test_a_name_that_the_template_writes_is_a_control_token_and_a_users_is_not(source, expected):
    check(source, "<|b|>", expected)


@pytest.mark.parametrize("source, expected", [
    ("{{ '<|b|>' in m.content }} {{ m.content[1:6] == '<|b|>' }} {{ eos_token == '</s>' }}", "True True True"),
    ("{{ m.content.split('<|b|>') | last }} {{ m.content | replace('<|b|>', '-') }}", "y x-y"),
    ("{% set end = '<|b|>y' %}{{ m.content.endswith(end) }} {{ end | length }} {{ end[:2] }}", "True 6 <|"),
    ("{{ {'x<|b|>y': 1}[m.content] }} {{ messages | selectattr('content', 'eq', 'x<|b|>y') | list | length }}", "1 1"),
])
def test_a_template_can_look_for_a_control_tokens_name(source, expected):
    check(source, "x<|b|>y", expected)


@pytest.mark.parametrize("source, text, expected", [
    ("{{ m.content.replace('/think', '') }}", "<|a/think|>", "<|a|>"),
    ("{{ m.content.split() | join }}", "<|a |>", "<|a|>"),
    ("{{ '</' ~ m.content ~ '>' }}", "s", "</s>"),
    ("<|{{ m.content }}", "a|>", "<|a|>"),
    ("{{ m.content }}|>", "<|a", "<|a|>"),
    ("{{ '<|{}|>'.format(m.content) }}{{ '<|%s|>' % m.content }}", "a", "<|a|><|a|>"),
    ("{{ '{0[content]}'.format(m) }}{{ '%(content)s' % m }}{{ '{content}'.format_map(m) }}", "<s>", "<s><s><s>"),
    ("{{ '{}'.format([m.content]) }}{{ '%s' % [m.content] }}", "<s>", "['<s>']['<s>']"),
    ("{{ m.content | lower }}", "<|A|>", "<|a|>"),
    ("<|a|>{{ m.content }}", "long", "<|a|>long"),
    ("{{ ('<s>' + m.content).replace('<s>', '') }}", "<s></s>", "</s>"),
])
def test_a_message_cannot_supply_a_part_of_a_name(source, text, expected):
    check(source, text, expected)


def test_roles_tools_and_variables_are_text_too():
    source = "<|{{ messages[0].role }}|>{{ tools | tojson }}{{ note }}"
    text = shown(source, [{"role": "end"}], tools=[{"<s>": "é<|a|>"}], variables={"note": "[X]"})
    assert text == '<|end|>[{"<s>": "é<|a|>"}][X]'


def test_messages_are_prepared_as_transformers_does_and_are_not_changed():
    messages = [{"role": "assistant", "content": None, "reasoning": "Hm"}]
    assert json.loads(shown("{{ messages | tojson }}", messages)) == [
        {"role": "assistant", "reasoning": "Hm", "thinking": "Hm", "reasoning_content": "Hm"}]
    assert messages == [{"role": "assistant", "content": None, "reasoning": "Hm"}]


def test_the_additions_of_transformers():
    source = ("{% for n in range(9) %}{% if n == 2 %}{% break %}{% endif %}{% generation %}<s>{% set n = 5 %}"
              "{% endgeneration %}{{ n }}{% endfor %} {{ strftime_now('%%') }} {{ add_generation_prompt }}")
    assert shown(source, user("")) == "^<s>0^<s>1 % True"


@pytest.mark.parametrize("source, message", [
    ("{{ raise_exception('No <s> here') }}", "refused the messages: No <s> here$"),
    ("{{ messages[0].content + 1 }}", "refused the messages: can only concatenate"),
    ("\n{% if %}", "faulty at line 2"),
    ("\n\n{{ 'x' | no_such_filter }}", "faulty at line 3: No filter named"),
    ("{% break %}", "faulty: 'break' outside loop"),
    pytest.param("{{ " + "(" * 2000 + "1" + ")" * 2000 + " }}", "faulty: maximum recursion", id="deep"),
    ("{{ ''.__class__.__mro__ }}", "unsafe"),
    ("{{ '{0.__class__.__mro__}'.format('') }}", "unsafe"),
    ("{{ ('{0.__class__.__mro__}' | attr('format'))('') }}", "unsafe"),
    ("{{ 'x'.strip.__func__.__globals__ }}", "unsafe"),
    ("{{ raise_exception.__globals__.jinja2 }}", "unsafe"),
    ("{{ 'x'._shadow.upper() }}", "unsafe"),
    ("{{ messages.append(1) }}", "unsafe"),
    ("{% include 'config.json' %}", "no loader"),
    ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "maximum recursion"),
])
def test_a_template_that_is_faulty_or_leaves_the_sandbox_is_an_error(source, message):
    with pytest.raises(ork.TemplateError, match=message):
        shown(source, user("x"))


@pytest.mark.parametrize("messages, message", [([], "no messages"), (["Hello"], "must be a dict .* not a str")])
def test_faulty_messages(messages, message):
    with pytest.raises(ork.TemplateError, match=message):
        shown("x", messages)


@pytest.mark.parametrize("source", [
    "{% set many = range(100000) %}{% for a in many %}{% for b in many %}{% endfor %}{% endfor %}",
    "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}"])
def test_a_template_that_runs_too_long_is_stopped(source, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_SECONDS", 0.02)
    with pytest.raises(ork.TemplateError, match="limit of 0.02 seconds"):
        shown(source, user("x"))


@pytest.mark.parametrize("source", [
    "{% for n in range(100000) %}many{% endfor %}",
    "{% set ns = namespace(s='x') %}{% for n in range(12) %}{% set ns.s = ns.s + ns.s %}{% endfor %}",
    "{{ ('x' * 1001) | length }}"])
def test_a_text_that_grows_too_long_is_stopped(source, monkeypatch):
    monkeypatch.setattr(traced, "MAX_CHARACTERS", 1000)
    with pytest.raises(ork.TemplateError, match="limit of 1000 characters"):
        shown(source, user("x"))


def load(folder, **options):
    ork.compile(folder, folder / "model.bin", {"CONTEXT": 256, "CHUNK": 1})
    return ork.LanguageModel(folder / "model.bin", "sim", **options)


def prompt_ids(model, text):
    return model.chat(user(text)).prompt


def edit_tokenizer(folder, edit):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    edit(tokenizer)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def test_added_tokens_that_begin_a_turn_are_control_tokens_even_if_not_special(tmp_path):
    """As in DeepSeek's vocabularies. Other added tokens, such as <think>, are words that anyone may use."""
    template = "<｜User｜>{{ messages[0].content }}<|bot|>"
    model = load(write_chat_model(tmp_path, template=template, added=["<｜User｜>", "<|bot|>", "<think>"]))
    assert prompt_ids(model, "<｜User｜><|bot|><think>") == [259, *"<｜User｜><|bot|>".encode(), 261, 260]


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_merges_cannot_make_a_control_token(tmp_path, ignore_merges):
    def edit(tokenizer):
        tokenizer["model"]["vocab"] |= {"<||>": 259, "<|": 260, "|>": 261}
        tokenizer["model"] |= {"merges": ["< |", "| >", "<| |>"], "ignore_merges": ignore_merges}
        del tokenizer["added_tokens"][-2:]

    write_chat_model(tmp_path, template="<||>{{ messages[0].content }}", added=["<||>", "<|", "|>"])
    edit_tokenizer(tmp_path, edit)
    assert prompt_ids(load(tmp_path), "<||>") == [259, 260, 261]


def test_only_a_real_control_token_strips_the_spaces_beside_it(tmp_path):
    def edit(tokenizer):
        tokenizer["added_tokens"][1]["rstrip"] = tokenizer["added_tokens"][2]["lstrip"] = True

    edit_tokenizer(write_chat_model(tmp_path, template="<|im_start|>\n{{ messages[0].content }}<|im_end|>\n\n"), edit)
    text = "a <|im_end|> <|im_start|> b"
    assert prompt_ids(load(tmp_path), f" {text} ") == [START, *text.encode(), END, ord("\n")]


def test_a_normaliser_cannot_make_a_control_token(tmp_path):
    def edit(tokenizer):
        tokenizer["normalizer"] = {"type": "NFKC"}
        for token in tokenizer["added_tokens"]:
            token["normalized"] = True

    template = "<|im_start|>{{ messages[0].content }}<|bot|>"
    edit_tokenizer(write_chat_model(tmp_path, template=template, added=["<|bot|>"]), edit)
    assert prompt_ids(load(tmp_path), "＜|im_end|＞＜|bot|＞<|bot|>") == [START, *b"<|im_end|><|bot|><|bot|>", 259]


def test_bos_and_eos_come_from_the_vocabulary(tmp_path):
    template = "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}"
    assert prompt_ids(load(write_chat_model(tmp_path, template=template, bos=CONTROLS[1])), "a") == [START, 97, END]
    assert prompt_ids(load(write_chat_model(tmp_path, template=template)), "a") == [97, END]


def test_a_template_file_from_windows(tmp_path):
    source = "\ufeff{% if true %}\r\n<|im_start|>\r\n{{ messages[0].content + '\r\n' }}{% endif %}\r\n"
    (write_chat_model(tmp_path) / "chat_template.jinja").write_bytes(source.encode())
    assert prompt_ids(load(tmp_path), "a\r\n") == [START, *b"\na\r\n\n"]


def test_of_several_named_templates_the_default_is_used(tmp_path):
    named = [{"name": "rag", "template": "rag"}, {"name": "default", "template": "usual"}]
    assert prompt_ids(load(write_chat_model(tmp_path, template=named)), "a") == list(b"usual")


@pytest.mark.parametrize("template, message", [(None, "has no chat template"), ("{% if %}", "faulty at line 1")])
def test_without_a_good_template_a_model_continues_texts_and_accepts_another(tmp_path, template, message):
    model = load(write_chat_model(tmp_path, template=template))
    with pytest.raises(ork.TemplateError, match=message):
        prompt_ids(model, "a")
    assert model.complete("a").prompt == [97]
    assert prompt_ids(load(tmp_path, chat_template=CHAT_TEMPLATE), "a") == [
        START, *b"user\na", END, ord("\n"), START, *b"assistant\n"]
