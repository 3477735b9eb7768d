"""One grammar for each family of commands."""

from importlib import import_module
from pkgutil import iter_modules

from differential.grammar import Family
from differential.terms import TERMS

FAMILIES = {
    module.name: Family(import_module(f"{__name__}.{module.name}").GRAMMAR, TERMS)
    for module in iter_modules(__path__)
}
# The families whose commands also run inside transactions, scripts and other databases.
NESTED = ["strings", "keys", "hashes", "lists", "sets", "sorted_sets", "bitmaps", "streams"]
