"""Runs the Python and SQL blocks of a Markdown page, and prints their results as JSON.

The output is {heading: {language: rows}}. A Python block's result is its last expression.
"""

import ast
import json
import re
import sys
from pathlib import Path

import duckdb

namespace = {}


def python(code):
    *statements, last = ast.parse(code).body
    if not isinstance(last, ast.Expr):
        exec(code, namespace)
        return None
    exec(ast.unparse(statements), namespace)
    result = eval(ast.unparse(last), namespace)
    return result.reset_index() if result.index.name else result


def sql(code):
    result = duckdb.execute(code)
    return result.df() if code.startswith("SELECT") else None


def plain(cell):
    """Both tools may hand back a count as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


results = {}
for section in re.split(r"\n##+ ", Path(sys.argv[1]).read_text())[1:]:
    heading = section.partition("\n")[0]
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", section, re.M | re.S):
        frame = {"python": python, "sql": sql}[language](code)
        if frame is not None:
            rows = json.loads(frame.to_json(orient="values", double_precision=3))
            results.setdefault(heading, {})[language] = [list(map(plain, row)) for row in rows]
json.dump(results, sys.stdout)
