"""Brings the manifest of an earlier release to today's format. The file itself is left as it is."""

from typing import Any

Json = dict[str, Any]


def migrated(manifest: Json) -> Json:
    if manifest["orbital_bench_run"] == 1:
        variants = [variant | _from_format_1(variant, manifest) for variant in manifest["variants"]]
        manifest = manifest | {"orbital_bench_run": 2, "variants": variants}
    return manifest


def _from_format_1(variant: Json, manifest: Json) -> Json:
    """Format 1 had only the paper's grid, in which a name tells how a variant was made."""
    suite = manifest["suite"]
    name, percent, study = variant["name"], variant["target"], suite["models"][variant["model"]]
    recipe = dict(suite["recovery"])
    objectives = recipe.pop("objectives")
    # Every model was recovered at full width with each objective in turn.
    labels = [one["recovery"] for one in manifest["variants"] if one["model"] == variant["model"]][1:]
    parent, steps = "Full", list[Json]()
    if variant["role"] == "baseline":
        trained = {"train": {"name": "clean"}, **study["training"]}
        start = {"checkpoint": study["checkpoint"]} if study["checkpoint"] else trained
        steps = [{"architecture": study["architecture"]}, start]
    elif variant["role"] == "quantised":
        qat, parent = study["qat"], name.removesuffix("-QAT")
        steps = [{"compress": qat["compressor"], "by": 0}, {"train": qat["objective"], **qat["training"]}]
    else:
        at_random = name == f"S{percent:g}-random-{variant['recovery']}"
        if percent:
            steps.append({"compress": {"name": "random"} if at_random else suite["pruning"], "by": percent})
        if variant["recovery"]:
            last = variant["role"] == "candidate" or at_random
            steps.append({"train": objectives[-1 if last else labels.index(variant["recovery"])], **recipe})
    return {
        "short_name": f"S{percent:g}" if percent else "Full",
        "parent": None if variant["role"] == "baseline" else parent,
        "steps": steps,
        "resized": bool(percent) or variant["role"] == "quantised",
    }
