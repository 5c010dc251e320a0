"""Figure 3: what inversion does to an error in a probability."""

import numpy as np
import pandas as pd

from bayes_ilite.learner.links import link as named_link
from bayes_ilite.studies.paper.curves import Curves
from bayes_ilite.studies.paper.plan import Plan


def amplification(link: str, plan: Plan) -> pd.DataFrame:
    v, q = named_link(link), np.linspace(0.02, 0.98, 97)
    curves = Curves(q)
    worst = np.maximum(v.inverse(q + 0.01) - v.inverse(q), v.inverse(q) - v.inverse(q - 0.01))
    found = {"v⁻¹(q)": v.inverse(q), "slope of v⁻¹": v.amplification(q), "error in z when η = 0.01": worst}
    curves.add_exact(link, found)
    return curves.table("both", 0)
