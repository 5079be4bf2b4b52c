"""Conversations to put through chat templates. Each holds the arguments of ChatTemplate.render."""


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def call(id, name, arguments):
    """Mistral's templates insist on ids of nine characters."""
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


SYSTEM, QUESTION = said("system", "Answer briefly."), said("user", "Is it raining in Zürich?")
TURNS = [QUESTION, said("assistant", "Not yet."), said("user", "And later?"), said("assistant", "At 5."),
         said("user", "Thanks!")]
TOOLS = [tool("weather", "Today's \"weather\" in °C, if a < b & c > d.",
              city={"type": "string", "description": "A city"},
              days={"type": "integer", "description": "How many days"}),
         tool("clock", "The time.", zone={"type": "string", "description": "A zone", "enum": ["UTC", "CET"]})]
WEATHER = call("call00001", "weather", {"city": "Zürich", "days": 2})
CLOCK = call("call00002", "clock", {"zone": "CET"})
RAIN = said("tool", '{"rain": true}', tool_call_id="call00001", name="weather")
NOON = said("tool", "12:00", tool_call_id="call00002", name="clock")
DOCUMENTS = [{"doc_id": 1, "title": "Rain", "text": "It rains."}]

CONVERSATIONS = {
    "question": {"messages": [QUESTION]},
    "system": {"messages": [SYSTEM, QUESTION]},
    "turns": {"messages": TURNS},
    "system and turns": {"messages": [SYSTEM, *TURNS]},
    "unicode": {"messages": [said("user", "你好 👩‍👩‍👧 e\u0301 ｜ ▁ שלום ß"), said("assistant", "ﬁn"),
                             said("user", "İ\ufeff")]},
    "whitespace": {"messages": [said("user", " \n\ta  b\r\n "), said("assistant", "\n\n c \n"),
                                said("user", "\u00a0\n")]},
    "system with whitespace": {"messages": [said("system", "\n a \n\n"), QUESTION]},
    "empty texts": {"messages": [said("system", ""), said("user", "")]},
    "jinja and digits": {"messages": [said("user", "12{{ 1 + 1 }}{% raw %}{0} %s \\n <| [/ <34")]},
    "parts": {"messages": [said("user", [{"type": "text", "text": " One "}, {"type": "text", "text": "two"}])]},
    "two questions": {"messages": [QUESTION, QUESTION]},
    "late system": {"messages": [*TURNS[:2], SYSTEM, QUESTION]},
    "unknown role": {"messages": [QUESTION, said("narrator", "It was dark.")]},
    "no messages": {"messages": []},
    "keys that are None": {"messages": [QUESTION, said("assistant", "No.", tool_calls=None, name=None), QUESTION]},
    "no generation prompt": {"messages": TURNS[:2], "variables": {"add_generation_prompt": False}},
    "tools": {"messages": [QUESTION], "tools": TOOLS},
    "system and tools": {"messages": [SYSTEM, *TURNS], "tools": TOOLS},
    "empty tools": {"messages": [QUESTION], "tools": []},
    "tool results": {"messages": [SYSTEM, QUESTION, said("assistant", "", tool_calls=[WEATHER]), RAIN], "tools": TOOLS},
    "two calls": {"messages": [QUESTION, said("assistant", "Wait.", tool_calls=[WEATHER, CLOCK]), RAIN, NOON,
                               *TURNS[1:3]], "tools": TOOLS},
    "call with no content": {"messages": [QUESTION, said("assistant", None, tool_calls=[WEATHER]), RAIN],
                             "tools": TOOLS},
    "arguments as JSON": {"messages": [QUESTION, said("assistant", "", tool_calls=[
        call("call00001", "weather", '{"city": "Bern"}')]), RAIN], "tools": TOOLS},
    "thoughts": {"messages": [QUESTION, said("assistant", "<think>\nClouds.\n</think>\n\nSoon."), QUESTION]},
    "reasoning": {"messages": [QUESTION, said("assistant", "", reasoning="Ask.", tool_calls=[WEATHER]), RAIN],
                  "tools": TOOLS},
    "thinking off": {"messages": TURNS, "variables": {"enable_thinking": False}},
    "thinking off in the text": {"messages": [said("system", "Be brief. /no_think"), QUESTION]},
    "variables": {"messages": [QUESTION], "tools": TOOLS,
                  "variables": {"date_string": "1 May 2030", "tools_in_user_message": False, "thinking": True,
                                "builtin_tools": ["brave_search", "code_interpreter"], "documents": DOCUMENTS}},
}


def with_text(value, text):
    """A copy of a conversation in which `text` starts and ends every content, description and argument."""
    if isinstance(value, list):
        return [with_text(item, text) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: f"{text} {item} {text}" if key in ("content", "text", "description", "city") and isinstance(item, str)
            else with_text(item, text) for key, item in value.items()}
