"""Builds seccomp filters: small programs by which the kernel decides on each system call.

A filter sees a call's number and its six arguments, but not the memory that they point to.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sandbox.seccomp.syscalls import LAST_REVIEWED, Processor

ALLOW = 0x7FFF0000
NOTIFY = 0x7FC00000  # the caller waits for the supervisor's answer

_LOAD = 0x20
_AND = 0x54
_JUMP_IF_EQUAL = 0x15
_JUMP_IF_GREATER = 0x25
_RETURN = 0x06
_NUMBER_OFFSET = 0
_PROCESSOR_OFFSET = 4
_ARGUMENTS_OFFSET = 16
_ALL_BITS = 0xFFFFFFFF


class Argument(NamedTuple):
    """A condition: the bits of this argument under `mask` equal `value`."""

    position: int
    value: int
    mask: int = _ALL_BITS
    half: int = 0  # the lower 32 bits, which are all of an int. 1: the upper ones


class Rule(NamedTuple):
    """The first rule whose conditions all hold decides. If there is none, the call is allowed."""

    action: int
    conditions: Sequence[Argument] = ()


def fail_with(error_number: int) -> int:
    return 0x00050000 | error_number


def build_filter(processor: Processor, rules: Mapping[str, Sequence[Rule]], unknown: int) -> bytes:
    """`unknown` is the action for 32-bit calls, and for those that are newer than this code."""
    program = [
        _instruction(_LOAD, _PROCESSOR_OFFSET),
        _instruction(_JUMP_IF_EQUAL, processor.audit_code, skip_if_true=1),
        _instruction(_RETURN, unknown),
        _instruction(_LOAD, _NUMBER_OFFSET),
        _instruction(_JUMP_IF_GREATER, LAST_REVIEWED, skip_if_false=1),
        _instruction(_RETURN, unknown),
    ]
    for name, number in processor.numbers.items():
        if name in rules:
            block = [step for rule in (*rules[name], Rule(ALLOW)) for step in _steps_of(rule)]
            program += [_instruction(_JUMP_IF_EQUAL, number, skip_if_false=len(block)), *block]
    return b"".join([*program, _instruction(_RETURN, ALLOW)])


def _steps_of(rule: Rule) -> list[bytes]:
    steps = [_instruction(_RETURN, rule.action)]
    for condition in reversed(rule.conditions):
        steps = [
            _instruction(_LOAD, _ARGUMENTS_OFFSET + 8 * condition.position + 4 * condition.half),
            _instruction(_AND, condition.mask),
            _instruction(_JUMP_IF_EQUAL, condition.value, skip_if_false=len(steps)),
            *steps,
        ]
    return steps


def _instruction(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value & _ALL_BITS)
