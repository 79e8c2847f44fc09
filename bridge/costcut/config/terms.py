"""The report's domain vocabulary: the user's words for a row, the action and the event."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields

from costcut.base.errors import InputError, format_suggestion, quote_text
from costcut.base.interface import format_option

TERM_PRESETS: dict[str, dict[str, str]] = {
    "ecology": {
        "unit": "site",
        "action": "survey",
        "event": "occurrence",
        "chance_of": "occurrence",
    },
    "medicine": {
        "unit": "patient",
        "action": "biopsy",
        "event": "cancer",
        "chance_of": "cancer",
        "all": "biopsy everyone",
        "none": "biopsy no one",
    },
    "credit": {
        "unit": "applicant",
        "action": "refusal",
        "event": "bad loan",
        "verb": "refuse",
        "skip": "approve",
        "found": "stopped",
        "all": "refuse everyone",
        "none": "approve everyone",
    },
}
MONTH_ABBREVIATIONS = (
    "jan",
    "feb",
    "mar",
    "apr",
    "may",
    "jun",
    "jul",
    "aug",
    "sep",
    "oct",
    "nov",
    "dec",
)

_DEFAULT_TERMS = {"unit": "case", "action": "action", "event": "event", "verb": "act on"}
# The keys that words without "KEY=" set, in order. The last is optional.
_POSITIONAL_KEYS = ("unit", "action", "event", "verb")
_UNCOUNTABLE_NOUN_PATTERN = re.compile(
    r"(?i)([^sua]s|[^aeiou]ia|ity|asthma|churn|fraud|flu)(?<!species)$"
)
_VOWEL_SOUND_PATTERN = re.compile("(?i)(?!uni|use|eu)[aeiou]")


@dataclass(frozen=True)
class Terms:
    """The words that a report uses. The field names are the keys of the `terms` option."""

    unit: str
    """Noun for a row, such as "site"."""
    units: str
    """Plural of `unit`."""
    action: str
    """Noun for the action, such as "survey"."""
    actions: str
    """Plural of `action`."""
    event: str
    """Noun for the event, such as "nest"."""
    events: str
    """Plural of `event`."""
    verb: str
    """Verb for taking the action."""
    chance_of: str
    """The event with its article, as in "the chance of a nest"."""
    found: str
    """Participle for an event that is acted on (a true positive)."""
    all: str
    """Name of the treat-all policy."""
    none: str
    """Name of the treat-none policy."""
    do: str
    """Label in an action list for a row to act on."""
    skip: str
    """Label in an action list for any other row."""


def parse_terms(text: str | None) -> Terms:
    """Parse a preset or positional words, with overrides: for example "credit,unit=firm"."""
    parts = [part.strip() for part in re.split("[,，]", text or "") if part.strip()]
    positional_words = [part for part in parts if "=" not in part]
    assignments = [part for part in parts if "=" in part]
    terms = _parse_positional_words(positional_words, text)
    overrides = dict(_parse_assignment(assignment, text) for assignment in assignments)
    if "event" in overrides:
        terms.pop("chance_of", None)  # It describes the preset's event.
    return _fill_missing_terms(terms | overrides)


def _parse_positional_words(words: list[str], text: str | None) -> dict[str, str]:
    """Return the terms that a preset name, or three or four words, set."""
    if not words:
        return {}
    if len(words) == 1 and words[0].lower() in TERM_PRESETS:
        return dict(TERM_PRESETS[words[0].lower()])
    if len(words) in (3, 4):
        return dict(zip(_POSITIONAL_KEYS, words, strict=False))
    raise InputError(
        f"{format_option('terms')} must be a preset ({', '.join(TERM_PRESETS)}) or three words "
        f"such as site,survey,occurrence; got {format_option('terms', text)}."
        f"{format_suggestion(words[0], TERM_PRESETS)}"
    )


def _parse_assignment(assignment: str, text: str | None) -> tuple[str, str]:
    """Split "KEY=WORD" into the key and the word."""
    key, _, word = (part.strip() for part in assignment.partition("="))
    valid_keys = [terms_field.name for terms_field in fields(Terms)]
    if key not in valid_keys or not word:
        raise InputError(
            f"{format_option('terms', text)} has the invalid entry {quote_text(assignment)}. "
            f"Write KEY=WORD, where KEY is one of {', '.join(valid_keys)}."
        )
    return key, word


def _fill_missing_terms(explicit_terms: Mapping[str, str]) -> Terms:
    """Derive every term that `explicit_terms` lacks from the others or from the defaults."""
    terms = dict(_DEFAULT_TERMS)
    if "action" in explicit_terms:
        terms["verb"] = explicit_terms["action"]
    terms |= explicit_terms

    event = terms["event"]
    if _UNCOUNTABLE_NOUN_PATTERN.search(event) and "events" not in terms:
        terms["event"] = f"case of {event}"
        terms["events"] = f"cases of {event}"
        terms.setdefault("chance_of", event)
    has_explicit_event = "event" in explicit_terms
    terms.setdefault("chance_of", _add_article(event) if has_explicit_event else "the event")
    for key in ("unit", "action", "event"):
        terms.setdefault(f"{key}s", pluralize_noun(terms[key]))

    verb = terms["verb"]
    is_default_verb = verb == _DEFAULT_TERMS["verb"]
    terms.setdefault("found", "found")
    terms.setdefault("all", f"{verb} every {terms['unit']}")
    terms.setdefault("none", f"{verb} no {terms['unit']}")
    terms.setdefault("do", "act" if is_default_verb else verb)
    terms.setdefault("skip", "skip" if is_default_verb else f"do not {verb}")
    return Terms(**terms)


def _add_article(noun: str) -> str:
    """Prefix `noun` with "a" or "an", unless it appears not to be English."""
    if _VOWEL_SOUND_PATTERN.match(noun):
        return f"an {noun}"
    return f"a {noun}" if noun.isascii() else noun


def pluralize_noun(noun: str) -> str:
    """Return the English plural of `noun`. A noun that ends in no ASCII letter is unchanged."""
    if noun.endswith("person"):
        return noun.removesuffix("person") + "people"
    if not re.search("[A-Za-z]$", noun) or noun.endswith("species"):
        return noun
    if re.search("[^aeiou]y$", noun):
        return noun.removesuffix("y") + "ies"
    if noun.endswith("sis"):
        return noun.removesuffix("is") + "es"
    return noun + ("es" if re.search("(s|x|z|ch|sh)$", noun) else "s")
