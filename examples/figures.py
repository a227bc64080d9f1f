"""Draws the charts in docs/."""

from pathlib import Path

import polars_tice as tice

DOCS = Path(__file__).parent.parent / "docs"
FEATURES = ["age", "bmi", "marker", "smoker"]

if __name__ == "__main__":
    patients = tice.simulate_patients()
    sites = tice.estimate_groups(patients, "diagnosed", FEATURES, by="site")
    tice.plot.groups(sites).save(DOCS / "sites.png", scale_factor=1.5)
    north = patients.filter(site="north")
    tice.plot.ceiling(north, "diagnosed", FEATURES).save(DOCS / "ceiling.png", scale_factor=1.5)
