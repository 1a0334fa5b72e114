"""Reads the functions and objects that a preprocessed mpi.h declares."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Prototype:
    name: str  # as the program calls it: MPI_Send
    result: str
    parameters: tuple[str, ...]  # types, arrays written as pointers
    variadic: bool

    @property
    def short_name(self) -> str:
        return self.name.removeprefix("MPI_")


def parameter_type(declaration: str) -> str:
    """`const int counts[]` gives `const int *`."""
    before, bracket, _ = declaration.partition("[")
    words = re.findall(r"\w+|\*", before)
    is_named = len([word for word in words if word != "const"]) > 1 and words[-1] != "*"
    if is_named:
        words.pop()
    return " ".join(words + ["*"] * len(bracket)).replace("* *", "**")


def read_prototypes(header: str) -> dict[str, Prototype]:
    """The functions that have a PMPI name, by short name."""
    found = {}
    for result, name, listed in re.findall(r"(\w+)\s+P(MPIX?_\w+)\s*\(([^()]*)\)", header):
        declarations = [text.strip() for text in listed.split(",")]
        types = tuple(parameter_type(text) for text in declarations if text not in ("void", "..."))
        prototype = Prototype(name, result, types, "..." in declarations)
        found[prototype.short_name] = prototype
    return found


def read_objects(header: str) -> list[str]:
    """The objects whose addresses are Open MPI's predefined handles."""
    return sorted(set(re.findall(r"extern\s+struct\s+ompi_predefined_\w+\s+(\w+)\s*;", header)))
