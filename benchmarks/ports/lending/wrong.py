"""Python ports of original.R, each with one porting mistake."""

import math

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from right import GRADE_PD, _dates, _floats, _text


def region_summary(d):
    groups = d.groupby("region")["balance"]
    return groups.agg(loans="size", exposure="sum", sd_balance="std").reset_index()


def expected_loss(d, lgd=0.45):
    scale = pd.DataFrame({"grade": list(GRADE_PD), "pd": list(GRADE_PD.values())})
    out = d.astype({"grade": "str"}).merge(scale, on="grade")
    out["el"] = out["pd"] * lgd * out["balance"]
    return out[["loan_id", "grade", "pd", "el"]]


def top_exposures(d, k=3):
    d = d.dropna(subset="balance")
    place = d.groupby("product", dropna=False)["balance"].rank(method="first", ascending=False)
    return d.loc[place <= k, ["loan_id", "product", "balance"]].reset_index(drop=True)


def watch_list(d, min_days=30):
    live = d["status"] != "closed"
    out = d[live & (d["days_late"] >= min_days)]
    return out[["loan_id", "status", "days_late", "balance"]].reset_index(drop=True)


def paid_triangle(d):
    d = d.dropna(subset=["loss_date", "paid_date", "paid"])
    year = _dates(d["loss_date"]).dt.year
    d = d.assign(accident_year=year, dev=_dates(d["paid_date"]).dt.year - year)
    wide = d.pivot_table("paid", "accident_year", "dev", fill_value=0)
    return wide.add_prefix("dev_").rename_axis(columns=None).reset_index()


def aggregate_erosion(d, deductible=25000):
    d = d.sort_values("paid_date", kind="stable").reset_index(drop=True)
    d["paid_to_date"] = d.groupby("peril", dropna=False)["paid"].cumsum()
    d["remaining"] = (deductible - d["paid_to_date"]).clip(lower=0)
    return d[["claim_id", "peril", "paid_to_date", "remaining"]]


def underwriting_decision(score, dti, max_dti=0.45):
    score, dti = _floats(score), _floats(dti)
    rules = [np.isnan(score), (score < 580) | (dti > max_dti), (score > 700) & (dti <= 0.35)]
    return np.select(rules, ["refer", "decline", "accept"], default="refer")


def arrears_bucket(days):
    labels = ["current", "1-30", "31-60", "61-90", "90+"]
    return np.array(labels)[np.digitize(_floats(days), [0, 30, 60, 90], right=True)]


def scheduled_balance(principal, apr, term, paid_months):
    if term <= 0:
        return math.nan
    k = float(np.maximum(paid_months, 0))
    r = apr / 12
    if r == 0:
        return principal * (1 - k / term)
    return principal * (1 - ((1 + r) ** k - 1) / ((1 + r) ** term - 1))


def premium_quote(sum_insured, rate_per_mille, minimum=75, taxed=True):
    net = np.maximum(sum_insured * rate_per_mille / 1000, minimum)
    tax = net * 0.12 if taxed else 0.0
    return {"net": net, "tax": tax, "payable": np.ceil(net + tax)}


def broker_commission(premium, rate=0.15):
    return np.round(_floats(premium) * rate, 2)


def default_model(d):
    d = d.dropna(subset=["defaulted", "score", "dti"])
    x = np.column_stack([(d["score"] - 650) / 100, d["dti"]])
    fit = LogisticRegression().fit(x, d["defaulted"])
    return np.concatenate([fit.intercept_, fit.coef_[0]])


def severity_trend(paid, loss_date):
    paid, dates = _floats(paid), _dates(loss_date)
    ok = (paid > 0) & dates.notna().to_numpy()
    if ok.sum() < 3 or dates[ok].nunique() < 2:
        return {"inflation": math.nan, "sigma": math.nan}
    years = (dates[ok] - dates[ok].min()).dt.days.to_numpy() / 365.25
    y = np.log(paid[ok])
    slope, intercept = np.polyfit(years, y, 1)
    residuals = y - intercept - slope * years
    return {"inflation": np.exp(slope) - 1, "sigma": np.std(residuals, ddof=1)}


def clean_policy_ref(ref):
    return _text(ref).str.strip().str.upper().str.replace(r"[/ _-]+", "-", regex=True)


def months_on_book(opened, as_of="2024-06-30"):
    days = (pd.Timestamp(as_of) - _dates(opened)).dt.days
    return (days // 30).clip(lower=0)


def clearing_date(paid_date):
    dates = _dates(paid_date)
    wait = dates.dt.dayofweek.map({6: 2, 0: 1}).fillna(0)
    return dates + pd.to_timedelta(wait, unit="D")


def score_gini(score, defaulted):
    d = pd.DataFrame({"score": _floats(score), "defaulted": _floats(defaulted)}).dropna()
    good = d["defaulted"] == 0
    n_good, n_bad = good.sum(), (~good).sum()
    if n_good == 0 or n_bad == 0:
        return math.nan
    ranks = d["score"].rank(method="first")
    auc = (ranks[good].sum() - n_good * (n_good + 1) / 2) / (n_good * n_bad)
    return 2 * auc - 1


def product_mix_label(product):
    counts = _text(product).value_counts()
    names = sorted(counts.index)
    return "; ".join(f"{name} ({counts[name]})" for name in names)


def grade_price(grade, base=0.04, step=0.0125):
    notches = {name: i for i, name in enumerate(GRADE_PD)}
    return base + step * _floats(_text(grade).str.upper().map(notches))


def xol_recovery(paid, retention, limit, share=1):
    paid = _floats(paid)
    ceded = share * np.maximum(np.minimum(paid, limit) - retention, 0)
    return {"ceded": np.nansum(ceded), "retained": np.nansum(paid - ceded)}
