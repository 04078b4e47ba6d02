"""Checks JSON against a shape, written as the value would be:

    {"name!": str, "size": Range(1, 10), "mode": {"fast", "slow"}, "env": Map(str), "args": [str], "extra": object}

A key that ends in "!" is required, and keys that are not listed are refused. A compiled pattern is a string's shape.
"""

import re
from dataclasses import dataclass


class Misshapen(Exception):
    pass


@dataclass
class Range:
    low: int = -(2**31)
    high: int = 2**31 - 1


@dataclass
class Map:
    values: object


@dataclass
class Nullable:
    shape: object


def require(condition, where, what):
    if not condition:
        raise Misshapen(f"{where} {what}")


def check_object(value, shape, where):
    require(type(value) is dict, where, "must be an object")
    shapes = {key.rstrip("!"): inner for key, inner in shape.items()}
    for key in shape:
        require(not key.endswith("!") or key[:-1] in value, f"{where}.{key[:-1]}", "is required")
    for key, inner in value.items():
        require(key in shapes, f"{where}.{key}", "is not a known field")
        check(inner, shapes[key], f"{where}.{key}")


def check(value, shape, where="body"):
    match shape:
        case dict():
            check_object(value, shape, where)
        case Map():
            require(type(value) is dict, where, "must be an object")
            for key, inner in value.items():
                check(inner, shape.values, f"{where}.{key}")
        case list():
            require(type(value) is list, where, "must be an array")
            for index, inner in enumerate(value):
                check(inner, shape[0], f"{where}[{index}]")
        case set():
            require(type(value) in (str, int) and value in shape, where, f"must be one of {sorted(shape, key=str)}")
        case Range():
            is_inside = type(value) is int and shape.low <= value <= shape.high
            require(is_inside, where, f"must be an integer from {shape.low} to {shape.high}")
        case re.Pattern():
            require(type(value) is str and shape.fullmatch(value), where, f"must match {shape.pattern}")
        case Nullable():
            if value is not None:
                check(value, shape.shape, where)
        case _:
            is_right = shape is object or type(value) is shape or (shape is float and type(value) is int)
            require(is_right, where, f"must be of type {shape.__name__}")
    return value


def from_text(text, shape):
    """What a query parameter's text stands for."""
    if (shape is int or isinstance(shape, Range)) and re.fullmatch(r"-?[0-9]+", text):
        return int(text)
    if isinstance(shape, list):
        return text.split(",")
    return {"true": True, "false": False}.get(text, text) if shape is bool else text
