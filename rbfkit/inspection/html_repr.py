"""HTML representations for notebooks. All text is escaped."""

from collections.abc import Mapping
from html import escape

import pandas as pd

from rbfkit.dataset.task_descriptions import format_output_count
from rbfkit.inspection.spec_formatting import format_spec
from rbfkit.network.model import Model
from rbfkit.study.target_scores import has_several_targets


def render_summary_html(title: str, fields: Mapping[str, object], *tables: pd.DataFrame) -> str:
    """Return `title`, a table of `fields`, and each of `tables` that has rows."""
    row = '<tr><th style="text-align: left">{}</th><td style="text-align: left">{}</td></tr>'
    lines = "".join(row.format(escape(key), escape(str(value))) for key, value in fields.items())
    parts = (
        table.to_html(index=False, border=0, max_rows=30, na_rep="", float_format="{:.4g}".format)
        for table in tables
        if len(table)
    )
    return f"<div><p><b>{escape(title)}</b></p><table>{lines}</table>{''.join(parts)}</div>"


def render_model_html(name: str, model: Model) -> str:
    fields = {
        "predicts": format_output_count(model.task),
        "columns": f"{len(model.find_used_columns()):,} used, of {len(model.columns):,}",
        "hidden nodes": f"{model.node_count:,}",
        "network": format_spec(model.settings),
        "training rows": "held" if model.can_reveal_rows else "not held",
    }
    for metric, score in model.provenance.get("score", {}).items():
        fields[f"nested {'mean ' if has_several_targets(model.task) else ''}{metric}"] = (
            f"{score['mean']:.4g}"
        )
    return render_summary_html(name, fields)
