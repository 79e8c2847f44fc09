"""Ports of original.R, each with one mistake."""

import math

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression

from right import COMPASS, LOD_FACTOR


def region_income(d):
    work = d.assign(
        wx=d["income"] * d["weight"],
        w=d["weight"].where(d["income"].notna()),
        missing=d["income"].isna(),
    )
    g = work.groupby("region")
    return pd.DataFrame(
        {
            "n": g.size(),
            "mean_income": g["wx"].sum() / g["w"].sum(),
            "pct_missing": 100 * g["missing"].mean(),
        }
    ).reset_index()


def monthly_no2(d, min_n=3):
    d = d.dropna(subset=["station", "date"])
    d = d.assign(month=d["date"].dt.strftime("%Y-%m"))
    out = d.groupby(["station", "month"])["no2"].agg(n_valid="size", mean_no2="mean")
    out["mean_no2"] = out["mean_no2"].where(out["n_valid"] >= min_n)
    return out.reset_index()


def tenure_shares(d):
    d = d.dropna(subset=["region", "tenure", "weight"])
    cells = pd.MultiIndex.from_product(
        [d["region"].unique(), d["tenure"].unique()], names=["region", "tenure"]
    )
    totals = d.groupby(["region", "tenure"])["weight"].sum().reindex(cells, fill_value=0)
    out = totals.reset_index(name="households")
    out["share"] = out["households"] / out["households"].sum()
    return out


def baseline_anomaly(d, cutoff):
    cutoff = pd.Timestamp(cutoff)
    d = d.dropna(subset=["station"])
    before = d[(d["date"] <= cutoff) & d["no2"].notna()]
    base = before.groupby("station")["no2"].median().reset_index(name="baseline")
    out = d[d["date"] > cutoff].merge(base, on="station")
    out["anomaly"] = out["no2"] - out["baseline"]
    return out[["sample_id", "station", "baseline", "anomaly"]]


def worst_samples(d, k=2):
    d = d.dropna(subset=["station", "pm25"])
    rank = d.groupby("station")["pm25"].rank(method="first", ascending=False)
    return d.loc[rank <= k, ["sample_id", "station", "pm25"]].reset_index(drop=True)


def advice_band(d):
    no2, pm25 = d["no2"], d["pm25"]
    rules = [no2.isna() | pm25.isna(), (no2 > 60) | (pm25 > 35), (no2 > 40) | (pm25 > 15)]
    band = np.select(rules, ["no data", "high", "moderate"], default="low")
    return d[["sample_id"]].assign(band=band)


def rescale_weights(d, exclude="proxy"):
    keep = d["outcome"] != exclude
    d = d[keep & (d["weight"] > 0)]
    return d[["hh_id"]].assign(scaled=d["weight"] / d["weight"].mean()).reset_index(drop=True)


def stratified_total(y, w, stratum):
    d = pd.DataFrame({"z": np.asarray(y, dtype=float) * w, "stratum": stratum}).dropna()
    g = d.groupby("stratum")["z"]
    variance = (g.size() * g.var(ddof=0)).sum()
    return {"total": d["z"].sum(), "se": math.sqrt(variance)}


def weighted_quantile(x, w, p=0.5):
    ok = ~np.isnan(x) & (w > 0)
    if not ok.any():
        return np.nan
    order = np.argsort(x[ok], kind="stable")
    # R accumulates in extended precision.
    cw = np.cumsum(w[ok][order], dtype=np.longdouble).astype(float)
    i = np.searchsorted(cw, p * cw[-1], side="right")
    return x[ok][order][i] if i < len(cw) else np.nan


def age_band(age: pd.Series):
    labels = ["16-24", "25-44", "45-64", "65+"]
    return pd.cut(age, [16, 25, 45, 65, np.inf], labels=labels).astype("str")


def issued_sample(moe, p, pop, deff=1, response_rate=0.6):
    if moe <= 0 or response_rate <= 0:
        raise ValueError("moe and response_rate must be positive")
    n0 = deff * stats.norm.ppf(0.95) ** 2 * p * (1 - p) / moe**2
    n = n0 / (1 + (n0 - 1) / pop)
    return np.minimum(np.ceil(n / response_rate), pop)


def systematic_lines(frame_size, n, start):
    if n < 1 or n > frame_size:
        raise ValueError("n must be between 1 and frame_size")
    step = frame_size // n
    return (start + step * np.arange(int(n))) % frame_size


def wind_sector(direction: pd.Series, speed: pd.Series, calm=0.5):
    index = np.floor(np.fmod(direction + 22.5, 360) / 45)
    return index.map(dict(enumerate(COMPASS))).astype("str").mask(speed < calm, "calm")


def longest_episode(x, limit):
    best = run = 0
    for v in x[~np.isnan(x)]:
        run = run + 1 if v > limit else 0
        best = max(best, run)
    return best


def parse_lab_result(result: pd.Series):
    result = result.astype("str").str.strip()
    value = result.str.extract(r"([0-9]*\.?[0-9]+)", expand=False).astype(float)
    return value.mask(result.str.startswith("<", na=False), value / LOD_FACTOR)


def station_vs_network(x: pd.Series, station: pd.Series, target):
    here = x[station == target].dropna()
    rest = x[station.notna() & (station != target)].dropna()
    if min(len(here), len(rest)) < 2 or max(here.nunique(), rest.nunique()) < 2:
        raise ValueError("not enough observations, or data are constant")
    tt = stats.ttest_ind(here, rest)
    return {"t": tt.statistic, "df": tt.df, "p": tt.pvalue}


def online_propensity(d):
    d = d.dropna(subset=["online", "age", "hh_size"])
    design = np.column_stack([np.ones(len(d)), d["age"], d["hh_size"]])
    # As in R, a term that adds nothing to the earlier ones gets no coefficient.
    ranks = [np.linalg.matrix_rank(design[:, :j]) for j in (1, 2, 3)]
    used = np.diff(ranks, prepend=0) > 0
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12, max_iter=200)
    model.fit(design[:, used][:, 1:], d["online"])
    coef = np.full(3, np.nan)
    coef[used] = np.r_[model.intercept_, model.coef_[0]]
    return coef


def pollutant_correlations(d):
    m = d[["no2", "pm25", "temp", "wind_speed"]]
    return m.dropna().corr(method="spearman").to_numpy()


def water_year_day(date: pd.Series, start_month=10):
    first = date.dt.year - (date.dt.month < start_month)
    parts = pd.DataFrame({"year": first, "month": start_month, "day": 1})
    start = pd.to_datetime(parts.dropna()).reindex(date.index)
    day = (date - start).dt.days
    return pd.DataFrame({"water_year": first + int(start_month > 1), "day": day})


def area_codes(area: pd.Series, base=100):
    levels = sorted(area.dropna().unique())
    return base + area.map({name: i for i, name in enumerate(levels, start=1)}).astype(float)
