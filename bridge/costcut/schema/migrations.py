"""Migrations of result.json from earlier formats. No stored value is lost."""

import msgspec

from costcut.schema.codec import JsonDocument
from costcut.schema.notes import Note
from costcut.schema.policy_records import RatioResult, Recommendation


def _migrate_result_1_to_2(document: JsonDocument) -> None:
    """Derive the fields that schema 2 adds: `rival`, `adjusted` and `advice`."""
    for result in document["results"]:
        for ratio_result in result["by_ratio"]:
            ratio_result["rival"] = _infer_reference_policy(ratio_result)
            ratio_result["adjusted"] = ratio_result["verdict"] == "recalibrate"
            if ratio_result["ratio"] == result["ratio"]:
                stated_result = msgspec.convert(ratio_result, RatioResult)
                recommendation = Recommendation.from_ratio_result(stated_result)
                result["advice"] = msgspec.to_builtins(recommendation)
        # In schema 1, a constant calibrator also applies to probabilities of 0 and 1, which the
        # "logit" scale of schema 2 leaves unchanged.
        calibrator = result["rule"]["link"]
        if calibrator["slope"] == 0:
            calibrator["scale"] = "linear"


def _infer_reference_policy(ratio_result: JsonDocument) -> str:
    """Return the cheapest policy other than the model's."""
    cheapest_policy: str = ratio_result["cheapest"]
    if cheapest_policy != "model":
        return cheapest_policy
    return "all" if ratio_result["cost_all"] < ratio_result["cost_none"] else "none"


RESULT_MIGRATIONS = (_migrate_result_1_to_2,)


def convert_rows_needed_to_note(document: JsonDocument) -> None:
    """Convert the optional key `rows_needed` of schemas 1 and 2, which has no field, to a note."""
    for result in document["results"]:
        row_count = result.pop("rows_needed", None)
        if row_count is not None:
            note = Note.from_code("rows_needed", rows=msgspec.convert(row_count, int))
            result["notes"].append(msgspec.to_builtins(note))
