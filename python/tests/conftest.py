import numpy as np
import pandas as pd
import pytest


def predictions(rows, seed=0):
    """Synthetic, with tied scores."""
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < rng.uniform(0.2, 0.6)).astype(np.int64)
    p = np.round(1 / (1 + np.exp(-rng.normal(y - 0.5))), int(rng.choice([1, 3, 12])))
    return pd.DataFrame({"segment": rng.choice(["a", "b", "c"], rows), "y": y, "p": p, "w": rng.random(rows)})


@pytest.fixture
def frame():
    return predictions(3000)
