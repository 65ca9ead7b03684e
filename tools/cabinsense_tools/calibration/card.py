"""The model card that a new bundle starts with."""

from cabinsense.bundle.reading import Bundle
from cabinsense_tools.evaluation.summary import Summary
from cabinsense_tools.evaluation.text import summary_text


def model_card(bundle: Bundle, origin: str, summary: Summary) -> str:
    """`origin` says, in Markdown, how the bundle was made."""
    manifest = bundle.manifest
    return (
        f"# {manifest.name}\n\nTargets: {', '.join(target.name for target in manifest.targets)}.\n\n{origin}\n\n"
        "## Figures\n\nOn the calibration windows, cross-validated with speakers kept apart. They hold only for "
        f"audio like those windows.\n\n```\n{summary_text(summary)}\n```\n"
    )
