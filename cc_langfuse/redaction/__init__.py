"""Masks secrets in text and JSON, and cuts both to length."""

from cc_langfuse.redaction.cutting import cut, cut_json
from cc_langfuse.redaction.redactor import Redactor
from cc_langfuse.redaction.rule import MASK

__all__ = ["MASK", "Redactor", "cut", "cut_json"]
