"""The pages of the manual, and the examples and links on them.

An example is any of these:

- a `sql` block, or an unlabelled or `text` one from the first line that begins like a statement;
- a `python` block;
- a command `tributary sql … -e "…"`, in a block or in a sentence;
- `SET SESSION name = true` or `false` in a sentence.

A statement must succeed, unless it ends with the comment `-- fails with ERROR_NAME`. A block right
after it may show its result as `tributary sql` does, or its error as `ERROR_NAME: message`.
"""

import re
from dataclasses import dataclass, replace
from functools import cache

from markdown_it import MarkdownIt

from bench import home

PAGES = ["README.md"]
PAGES += sorted(str(path.relative_to(home.REPO)) for path in home.REPO.glob("docs/**/*.md"))

_PLAIN = ("", "text", "sh", "bash", "shell", "console")
# Any word in capitals, so that a misspelt keyword is run too. `GET /v1/info` is no statement.
_START = re.compile(r"^ *(?:--\s|[A-Z]{3,}(?:;|$| +[^/ ])|(?:select|insert|create|show) )", re.M)
_PIECE = re.compile(r"""'[^']*'|"[^"]*"|--.*|;[ \t]*(?:--.*)?|[\s\S]""")
_COMMAND = re.compile(
    r"""tributary sql (?:[^\n"'|;]* )?(?:-e|--execute)[ =](?:"(?:\\.|[^"\\])*"|'[^']*')[^\n|>#]*"""
)
_SWITCH = re.compile(r"SET SESSION \w+ = (true|false)")
_ERROR = re.compile(r"[A-Z]+(_[A-Z]+)+: .*")
_TABLE = re.compile(r".*\n-+(\+-+)*(\n.*)*")


@dataclass(frozen=True)
class Example:
    line: int
    # `statement`, `switch`, `command` or `python`
    kind: str
    text: str
    # Its name, or that and its message.
    error: str | None = None
    # The header and the rows.
    table: list[list[str]] | None = None


def read(page):
    return (home.REPO / page).read_text()


def examples(markdown):
    found, follows_sql = [], False
    for token in _parse(markdown):
        is_block = token.type in ("fence", "code_block")
        text, new = token.content.rstrip(), []
        if is_block and follows_sql and _ERROR.fullmatch(text):
            found[-1] = replace(found[-1], error=text)
        elif is_block and follows_sql and _TABLE.fullmatch(text):
            found[-1] = replace(found[-1], table=cells(text))
        elif is_block:
            first_line = token.map[0] + 1 + (token.type == "fence")
            new = list(_in_block(first_line, token.info.strip().lower(), text))
        elif token.type == "inline":
            found += _in_sentence(token)
        found += new
        follows_sql = is_block and bool(new) and new[-1].kind != "python"
    return found


def cells(table):
    header, _, *rows = table.splitlines()
    return [[cell.strip() for cell in row.split("|")] for row in (header, *rows)]


def links(markdown):
    """The targets of links and images."""
    return [
        target
        for token in _parse(markdown)
        for child in token.children or ()
        if (target := child.attrs.get("href") or child.attrs.get("src"))
    ]


@cache
def anchors(markdown):
    """Those that GitHub gives the headings."""
    tokens, found = _parse(markdown), set()
    for at, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[at + 1].children)
            first = anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{first}-{repeats}"
            found.add(anchor)
    return found


def _parse(markdown):
    return MarkdownIt("commonmark").enable("table").parse(markdown)


def _in_block(line, language, text):
    if language == "python":
        yield Example(line, "python", text)
    elif language == "sql":
        yield from _statements(line, text)
    elif language in _PLAIN:
        # The lines of a command's own SQL begin no example.
        text = text.replace("\\\n", "  ")
        start = _START.search(_COMMAND.sub(lambda it: "." * len(it[0]), text))
        shell = text[: start.start()] if start else text
        for command in _COMMAND.finditer(shell):
            yield Example(line + shell.count("\n", 0, command.start()), "command", command[0])
        if re.search(r"""["']SELECT\s""", _COMMAND.sub("", shell)):
            raise ValueError(f"line {line}: there is no way to run the SQL of this command")
        if start:
            yield from _statements(line + shell.count("\n"), text[len(shell) :])


def _statements(line, script):
    text = ""
    for piece in [*_PIECE.findall(script), ";"]:
        if not piece.startswith(";"):
            text += piece
            continue
        if sql := text.strip():
            error = re.search(r"-- fails with (\w+)", text + piece)
            first_line = line + text[: text.index(sql)].count("\n")
            yield Example(first_line, "statement", sql, error and error[1])
        line, text = line + text.count("\n"), ""


def _in_sentence(token):
    for span in (child.content for child in token.children if child.type == "code_inline"):
        if command := _COMMAND.search(span):
            yield Example(token.map[0] + 1, "command", command[0])
        elif _SWITCH.fullmatch(span):
            yield Example(token.map[0] + 1, "switch", span)
