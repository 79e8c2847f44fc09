"""Python ports of original.R."""

import math
import unicodedata

import numpy as np
import pandas as pd
from scipy.special import xlogy

GRADE_PD = {"A": 0.004, "B": 0.012, "C": 0.035, "D": 0.08, "E": 0.17}
PREMIUM_TAX = 0.125
PUNCTUATION = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


def _floats(x):
    return np.asarray(x, dtype=float)


def _text(x):
    return pd.Series(x).astype("str")


def _dates(x):
    return pd.to_datetime(pd.Series(x))


def _round(x, digits):
    """R 4's round: the nearer of the two candidates, the even one on a tie."""
    size = np.abs(x)
    scale = 10.0**digits
    whole = np.floor(size * scale)
    down, up = whole / scale, np.ceil(size * scale) / scale
    with np.errstate(invalid="ignore"):
        below, above = size - down, up - size
        out = np.where((below < above) | ((below == above) & (whole % 2 == 0)), down, up)
    too_big = digits + (np.frexp(size)[1] - 0.5) * math.log10(2) > 15
    return np.where(too_big, x, np.copysign(out, x))


def _dictionary_key(text):
    """Punctuation, digits, letters; then accents; then lower case before upper."""
    split = unicodedata.normalize("NFD", text)
    bare = "".join(c for c in split if not unicodedata.combining(c))
    first = [PUNCTUATION.index(c) if c in PUNCTUATION else 100 + ord(c) for c in bare.casefold()]
    return first, split.casefold(), [c.isupper() for c in bare]


def region_summary(d):
    groups = d.groupby("region", dropna=False)["balance"]
    return groups.agg(loans="size", exposure="sum", sd_balance="std").reset_index()


def expected_loss(d, lgd=0.45):
    scale = pd.DataFrame({"grade": list(GRADE_PD), "pd": list(GRADE_PD.values())})
    out = d.astype({"grade": "str"}).merge(scale, on="grade", how="left")
    out["el"] = out["pd"] * lgd * out["balance"]
    return out[["loan_id", "grade", "pd", "el"]]


def top_exposures(d, k=3):
    d = d.dropna(subset="balance")
    place = d.groupby("product", dropna=False)["balance"].rank(method="min", ascending=False)
    return d.loc[place <= k, ["loan_id", "product", "balance"]].reset_index(drop=True)


def watch_list(d, min_days=30):
    live = d["status"].notna() & (d["status"] != "closed")
    out = d[live & (d["days_late"] >= min_days)]
    return out[["loan_id", "status", "days_late", "balance"]].reset_index(drop=True)


def paid_triangle(d):
    d = d.dropna(subset=["loss_date", "paid_date", "paid"])
    year = _dates(d["loss_date"]).dt.year
    d = d.assign(accident_year=year, dev=_dates(d["paid_date"]).dt.year - year)
    wide = d.pivot_table("paid", "accident_year", "dev", aggfunc="sum", fill_value=0)
    return wide.add_prefix("dev_").rename_axis(columns=None).reset_index()


def aggregate_erosion(d, deductible=25000):
    d = d.sort_values("paid_date", kind="stable").reset_index(drop=True)
    d["paid_to_date"] = d.groupby("peril", dropna=False)["paid"].cumsum(skipna=False)
    d["remaining"] = (deductible - d["paid_to_date"]).clip(lower=0)
    return d[["claim_id", "peril", "paid_to_date", "remaining"]]


def underwriting_decision(score, dti, max_dti=0.45):
    score, dti = _floats(score), _floats(dti)
    rules = [np.isnan(score), (score < 580) | (dti > max_dti), (score >= 700) & (dti <= 0.35)]
    return np.select(rules, ["refer", "decline", "accept"], default="refer")


def arrears_bucket(days):
    labels = ["current", "1-30", "31-60", "61-90", "90+"]
    return _text(pd.cut(_floats(days), [-np.inf, 0, 30, 60, 90, np.inf], labels=labels))


def scheduled_balance(principal, apr, term, paid_months):
    if term <= 0:
        return math.nan
    k = float(np.clip(paid_months, 0, term))
    r = apr / 12
    if r == 0:
        return principal * (1 - k / term)
    return principal * (1 - ((1 + r) ** k - 1) / ((1 + r) ** term - 1))


def premium_quote(sum_insured, rate_per_mille, minimum=75, taxed=True):
    net = np.maximum(sum_insured * rate_per_mille / 1000, minimum)
    tax = net * PREMIUM_TAX if taxed else 0.0
    return {"net": net, "tax": tax, "payable": np.ceil(net + tax)}


def broker_commission(premium, rate=0.15):
    return _round(_floats(premium) * rate, 2)


def default_model(d):
    d = d.dropna(subset=["defaulted", "score", "dti"])
    x = np.column_stack([np.ones(len(d)), (d["score"] - 650) / 100, d["dti"]])
    kept = [0]
    for j in (1, 2):  # glm gives NA for a column that adds nothing
        if np.linalg.matrix_rank(x[:, [*kept, j]]) > len(kept):
            kept.append(j)
    y = _floats(d["defaulted"])
    if len(y) == 0 or ((y < 0) | (y > 1)).any():
        raise ValueError("defaulted must have values between 0 and 1")
    out = np.full(3, np.nan)
    out[kept] = _irls(x[:, kept], y)
    return out


def _irls(x, y):
    """Logistic regression with glm's start and stopping rule."""
    eps = np.finfo(float).eps

    def deviance(mu):
        return 2 * np.sum(xlogy(y, y / mu) + xlogy(1 - y, (1 - y) / (1 - mu)))

    mu = (y + 0.5) / 2
    eta = np.log(mu / (1 - mu))
    old = deviance(mu)
    for _ in range(25):
        odds = np.exp(np.clip(eta, -30, 30))
        slope = np.where(np.abs(eta) > 30, eps, odds / (1 + odds) ** 2)
        w = slope / np.sqrt(mu * (1 - mu))
        beta = np.linalg.lstsq(x * w[:, None], (eta + (y - mu) / slope) * w, rcond=None)[0]
        eta = x @ beta
        odds = np.select([eta < -30, eta > 30], [eps, 1 / eps], np.exp(np.clip(eta, -30, 30)))
        mu = odds / (1 + odds)
        new = deviance(mu)
        if abs(new - old) / (abs(new) + 0.1) < 1e-8:
            break
        old = new
    return beta


def severity_trend(paid, loss_date):
    paid, dates = _floats(paid), _dates(loss_date)
    ok = (paid > 0) & dates.notna().to_numpy()
    if ok.sum() < 3 or dates[ok].nunique() < 2:
        return {"inflation": math.nan, "sigma": math.nan}
    years = (dates[ok] - dates[ok].min()).dt.days.to_numpy() / 365.25
    y = np.log(paid[ok])
    slope, intercept = np.polyfit(years, y, 1)
    residuals = y - intercept - slope * years
    return {"inflation": np.exp(slope) - 1, "sigma": np.std(residuals, ddof=2)}


def clean_policy_ref(ref):
    return _text(ref).str.strip().str.upper().str.replace(r"[/ _-]+", "-", n=1, regex=True)


def months_on_book(opened, as_of="2024-06-30"):
    end, start = pd.Timestamp(as_of), _dates(opened).dt
    months = 12 * (end.year - start.year) + end.month - start.month
    return (months - (end.day < start.day)).clip(lower=0)


def clearing_date(paid_date):
    dates = _dates(paid_date)
    wait = dates.dt.dayofweek.map({5: 2, 6: 1}).fillna(0)
    return dates + pd.to_timedelta(wait, unit="D")


def score_gini(score, defaulted):
    d = pd.DataFrame({"score": _floats(score), "defaulted": _floats(defaulted)}).dropna()
    good = d["defaulted"] == 0
    n_good, n_bad = good.sum(), (~good).sum()
    if n_good == 0 or n_bad == 0:
        return math.nan
    ranks = d["score"].rank(method="average")
    auc = (ranks[good].sum() - n_good * (n_good + 1) / 2) / (n_good * n_bad)
    return 2 * auc - 1


def product_mix_label(product):
    counts = _text(product).value_counts()
    names = sorted(counts.index, key=_dictionary_key)
    return "; ".join(f"{name} ({counts[name]})" for name in names)


def grade_price(grade, base=0.04, step=0.0125):
    notches = {name: i for i, name in enumerate(GRADE_PD, start=1)}
    return base + step * _floats(_text(grade).str.upper().map(notches))


def xol_recovery(paid, retention, limit, share=1):
    paid = _floats(paid)
    ceded = share * np.minimum(np.maximum(paid - retention, 0), limit)
    return {"ceded": np.nansum(ceded), "retained": np.nansum(paid - ceded)}
