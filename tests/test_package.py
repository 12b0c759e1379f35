import subprocess
import sys

import evenhand as eh

PUBLIC_NAMES = """
DiscriminationFree EvenhandError EvenhandWarning Finding InputError KLInsensitive MarginallyFair Multicalibration
OutputError ParityScorer Portfolio Responsibility Result Reweighting Thresholds Wasserstein actuarially_fair_price
allocate audit benchmark_premiums checks coherence compare correct explain fairness_tree fit_elasticity
insensitive_premium insure job_seekers label_weights load local_surrogate marginally_fair_premium motor_book pool
relativities shap_values simulate tree_path underwriting_book write_report
"""


def test_the_public_names():
    assert sorted(eh.__all__) == PUBLIC_NAMES.split()
    assert all(getattr(eh, name) for name in eh.__all__)


def test_help_loads_no_heavy_library():
    script = "import sys; from evenhand.cli import run; run(['audit', '--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split()
    assert b"evenhand.cli" in loaded
    assert not {b"polars", b"numpy", b"scipy"} & set(loaded)


def test_a_result_shows_in_a_notebook_with_labels_as_text(rows):
    from support import audit

    page = audit(rows.with_columns(rows["group"].replace("a", "<script>")), "calibration")._repr_html_()
    assert ("actuarial: flagged" in page, "&lt;script&gt;" in page, "<script>" in page) == (True, True, False)
