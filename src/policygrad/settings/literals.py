"""An environment's arguments have no declared types, so the way a value is written decides what it is."""

import ast
import contextlib
import json
from collections.abc import Callable
from typing import Any

WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None, "null": None}


def literal(text: str) -> Any:
    """One of `WORDS` in any case, or a number, list or mapping in Python, JSON or YAML. Anything else is text."""
    text = text.strip()
    parsers: list[Callable[[str], Any]] = [json.loads, ast.literal_eval]
    if text.startswith("[") or (text.startswith("{") and ": " in text):
        parsers.append(lambda flow: read_yaml(flow, is_arguments=True))
    for parse in parsers:
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return parse(text)
    return WORDS.get(text.lower(), text)


def read_yaml(text: str, is_arguments: bool = False) -> Any:
    """YAML 1.2, in which 3e-4 is a number. Among an environment's arguments, `WORDS` without quotes are values."""
    from ruamel.yaml import YAML, MappingNode, SequenceNode, YAMLError

    seen = set()

    def tag_words(node: Any, is_arguments: bool) -> None:
        if (id(node), is_arguments) in seen:  # an alias repeats a node
            return
        seen.add((id(node), is_arguments))
        if isinstance(node, MappingNode):
            for key, value in node.value:
                name = str(key.value).strip().lower().replace("-", "_")
                tag_words(value, is_arguments or name.endswith(("env_args", "algo_args")))
        elif isinstance(node, SequenceNode):
            for item in node.value:
                tag_words(item, is_arguments)
        elif is_arguments and (word := node.value.lower()) in WORDS:
            if node.style or text[node.start_mark.index] == "!":  # quoted, or given a type
                return
            meaning = WORDS[word]
            node.tag, node.value = f"tag:yaml.org,2002:{'null' if meaning is None else 'bool'}", json.dumps(meaning)

    yaml = YAML(typ="safe", pure=True)
    try:
        if (root := yaml.compose(text)) is None:
            return {}
        tag_words(root, is_arguments)
        content = yaml.constructor.construct_document(root)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"{getattr(error, 'problem', error)}{f' (line {mark.line + 1})' if mark else ''}") from None
    return {} if content is None else content
