"""Highlighting IR. LLVM's text is alike enough to share the lexer."""

from pygments.lexer import RegexLexer
from pygments.token import Comment, Keyword, Name, Number, String, Text


class IRLexer(RegexLexer):
    name = "msir"
    tokens = {
        "root": [
            (r"//.*", Comment),
            (r'"(?:[^"\\\n]|\\.)*"', String),
            (r"%[\w.$#]+", Name.Variable),
            (r"@[\w.$]+", Name.Function),
            (
                r"(?:tensor|memref)<[^<>\n]*>|(?:u?i|b?f)\d+\b|(?:index|ptr|float|double)\b",
                Keyword.Type,
            ),
            (r"[a-z_]\w*\.[\w.]+", Keyword),
            (r"-?\d[\w.]*(?:[+-]\d+)?", Number),
            (r'\w+|[^\w"%@/-]+|.', Text),
        ]
    }
