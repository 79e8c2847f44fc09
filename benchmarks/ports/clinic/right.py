"""Python ports of original.R."""

import unicodedata

import numpy as np
import pandas as pd
from scipy import stats

UMOL_PER_MGDL = 88.4
STAGES = ["I", "II", "III", "IV"]
PUNCTUATION = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


def _num(x):
    return np.atleast_1d(np.asarray(x, dtype=float))


def _text(x):
    return pd.Series(x).astype("str")


def _dictionary_key(s):
    """Punctuation, digits, letters; then accents; then lower case first."""
    if not isinstance(s, str):
        return ([(0, s)], "", "")
    split = unicodedata.normalize("NFD", s)
    base = [c for c in split.casefold() if not unicodedata.combining(c)]
    first = [(0, PUNCTUATION.index(c)) if c in PUNCTUATION else (1, ord(c)) for c in base]
    return (first, split.casefold(), split.swapcase())


def _round(x, digits):
    """R 4 rounding: the nearer candidate in doubles, the even one on a tie."""
    scale = 10.0**digits
    floor = np.floor(x * scale)
    low, high = floor / scale, np.ceil(x * scale) / scale
    down, up = x - low, high - x
    return np.where((down < up) | ((down == up) & (floor % 2 == 0)), low, high)


def _logistic(x, y):
    """Reweighted least squares with the start and stopping rule of glm."""
    design = np.column_stack([np.ones(len(y)), x])
    keep = []
    for j in range(design.shape[1]):
        if np.linalg.matrix_rank(design[:, [*keep, j]]) > len(keep):
            keep.append(j)
    a = design[:, keep]
    mu = (y + 0.5) / 2
    eta = np.log(mu / (1 - mu))
    old = -2 * np.log(np.where(y == 1, mu, 1 - mu)).sum()
    eps = np.finfo(float).eps
    for _ in range(25):
        odds = np.where(eta > 30, 1 / eps, np.where(eta < -30, eps, np.exp(eta.clip(-30, 30))))
        slope = np.where(np.abs(eta) > 30, eps, odds / (1 + odds) ** 2)
        w = slope / np.sqrt(mu * (1 - mu))
        beta = np.linalg.lstsq(a * w[:, None], (eta + (y - mu) / slope) * w, rcond=None)[0]
        eta = a @ beta
        odds = np.where(eta > 30, 1 / eps, np.where(eta < -30, eps, np.exp(eta.clip(-30, 30))))
        mu = odds / (1 + odds)
        deviance = -2 * np.log(np.where(y == 1, mu, 1 - mu)).sum()
        if abs(deviance - old) / (abs(deviance) + 0.1) < 1e-8:
            break
        old = deviance
    out = np.full(design.shape[1], np.nan)
    out[keep] = beta
    return out


def ward_summary(d):
    groups = d.groupby("ward", dropna=False)["sbp"]
    return groups.agg(n="size", mean_sbp="mean", sd_sbp="std").reset_index()


def largest_stems(d, k=2):
    d = d[d["dbh"].notna()]
    rank = d.groupby("site", dropna=False)["dbh"].rank(method="min", ascending=False)
    top = d.loc[rank <= k, ["site", "tag", "dbh"]]
    return top.sort_values(["site", "dbh"], ascending=[True, False]).reset_index(drop=True)


def seedlings_by_season(d):
    d = d[d["surveyed"].notna()]
    month = pd.to_datetime(d["surveyed"]).dt.month
    d = d.assign(season=np.where(month.between(4, 9), "summer", "winter"))
    totals = d.groupby(["site", "season"], dropna=False)["seedlings"].sum()
    return totals.unstack(fill_value=0).rename_axis(columns=None).reset_index()


def versus_placebo(d):
    placebo = d[d["arm"] == "placebo"]
    ref = placebo.groupby("ward", dropna=False)["sbp"].mean().rename("ref_sbp").reset_index()
    ref["ward"] = ref["ward"].astype(d["ward"].dtype)
    out = d[d["arm"] == "active"].merge(ref, on="ward", how="left")
    return out.assign(delta=out["sbp"] - out["ref_sbp"])[["visit_id", "ward", "delta"]]


def locf_pain(d):
    order = sorted(d["subject"].dropna().unique(), key=_dictionary_key)
    position = d["subject"].map({s: i for i, s in enumerate(order)}).astype(float)
    out = d.assign(position=position).sort_values(["position", "seen"]).reset_index(drop=True)
    out["pain"] = out.groupby("subject", dropna=False)["pain"].ffill()
    return out[["subject", "seen", "pain"]]


def per_protocol(d, min_age=18):
    keep = d["status"].notna() & (d["status"] != "withdrawn") & (d["age"] >= min_age)
    return d.loc[keep, ["visit_id", "subject", "arm", "status"]].reset_index(drop=True)


def bp_grade(sbp, dbp):
    sbp, dbp = _num(sbp), _num(dbp)
    rules = [
        np.isnan(sbp) | np.isnan(dbp),
        (sbp >= 160) | (dbp >= 100),
        (sbp >= 140) | (dbp >= 90),
        sbp < 90,
    ]
    return np.select(rules, ["not recorded", "grade 2", "grade 1", "low"], "normal")


def age_band(age):
    labels = ["child", "young", "middle", "older"]
    band = pd.cut(_num(age), [0, 17, 40, 65, np.inf], labels=labels, include_lowest=True)
    return _text(band)


def egfr(creat, age, sex):
    sex = _text(sex).str.upper()
    female = (sex == "F").to_numpy()
    ratio = _num(creat) / UMOL_PER_MGDL / np.where(female, 0.7, 0.9)
    alpha = np.where(female, -0.241, -0.302)
    out = 142 * np.minimum(ratio, 1) ** alpha * np.maximum(ratio, 1) ** -1.2
    out = out * 0.9938 ** _num(age) * np.where(female, 1.012, 1)
    return np.where(sex.isna(), np.nan, out)


def dispersion_index(counts):
    counts = _num(counts)
    counts = counts[~np.isnan(counts)]
    if len(counts) < 2:
        return np.nan
    return counts.var(ddof=1) / counts.mean()


def compare_arms(y, arm):
    y, arm = _num(y), _text(arm).to_numpy()
    a, b = (y[(arm == label) & ~np.isnan(y)] for label in ("active", "placebo"))
    if min(len(a), len(b)) < 2:
        raise ValueError("not enough observations")
    if np.ptp(a) == 0 and np.ptp(b) == 0 and (a[0] != 0 or b[0] != 0):
        raise ValueError("data are essentially constant")
    test = stats.ttest_ind(a, b, equal_var=False)
    df = np.nan if np.isnan(test.statistic) else test.df
    return {"t": test.statistic, "df": df, "p": test.pvalue}


def event_model(d):
    d = d[["event", "age", "sbp"]].dropna().astype(float)
    if d.empty or not d["event"].between(0, 1).all():
        raise ValueError("need complete rows with an event between 0 and 1")
    x, y = d[["age", "sbp"]].to_numpy() / 10, d["event"].to_numpy()
    return _logistic(x, y)


def predict_height(dbh, height, at=30):
    dbh, height = _num(dbh), _num(height)
    ok = (dbh > 0) & (height > 0)
    if len(np.unique(dbh[ok])) < 2:
        return np.nan
    slope, intercept = np.polyfit(np.log(dbh[ok]), np.log(height[ok]), 1)
    return np.exp(intercept + slope * np.log(at))


def n_per_arm(delta, sd, power=0.8, alpha=0.05, dropout=0.1):
    z = stats.norm.ppf(1 - alpha / 2) + stats.norm.ppf(power)
    return np.ceil(2 * (z * sd / delta) ** 2 / (1 - dropout))


def weight_dose(weight, mg_per_kg, max_mg=40):
    return _round(np.minimum(_num(weight) * mg_per_kg, max_mg), 1)


def species_checklist(species):
    names = _text(species).dropna().str.strip().unique()
    return "; ".join(sorted(names, key=_dictionary_key))


def plot_from_tag(tag):
    tag = _text(tag)
    valid = tag.str.match(r"[A-Za-z]{2}-[0-9]{2}-")
    return tag.str[3:5].where(valid, "unknown").mask(tag.isna())


def survey_week(date):
    date = pd.to_datetime(pd.Series(date))
    return (date.dt.dayofyear - 1) // 7 + 1


def survival_at(days, event, horizon=180):
    days, event = _num(days), _num(event)
    ok = ~np.isnan(days) & ~np.isnan(event)
    days, event = days[ok], event[ok]
    s = 1.0
    for t in np.unique(days[event == 1]):
        if t > horizon:
            break
        s *= 1 - np.sum((days == t) & (event == 1)) / np.sum(days >= t)
    return s


def stage_counts(stage):
    counts = _text(stage).value_counts()
    counts = counts.reindex(STAGES, fill_value=0)
    return pd.DataFrame({"stage": counts.index, "n": counts.to_numpy()})
