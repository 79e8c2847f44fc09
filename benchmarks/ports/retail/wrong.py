"""Python ports of original.R, each with one mistake."""

import math

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression

from right import BIG_BASKET, _collate, _net_value


def store_summary(d):
    d = d.assign(value=_net_value(d["qty"], d["price"], d["discount"]))
    value = d.groupby("store")["value"]
    return value.agg(orders="size", revenue="sum", avg_order="mean").reset_index()


def bulk_orders(d, k=2):
    d = d.dropna(subset=["qty"])
    rank = d.groupby("category", dropna=False)["qty"].rank(method="first", ascending=False)
    return d.loc[rank <= k, ["category", "order_id", "qty"]].reset_index(drop=True)


def channel_grid(d):
    d = d.dropna(subset=["store", "channel"])
    counts = d.groupby(["store", "channel"])["account"].nunique()
    wide = counts.unstack(fill_value=0)
    return wide[sorted(wide.columns, key=_collate)].rename_axis(columns=None).reset_index()


def spend_per_order(orders, ads):
    budget = ads.groupby("store", dropna=False)["spend"].sum().reset_index()
    counts = orders.groupby("store", dropna=False).size().reset_index(name="n_orders")
    out = counts.merge(budget, on="store")
    out["spend"] = out["spend"].fillna(0)
    return out.assign(per_order=out["spend"] / out["n_orders"])


def repeat_gaps(d):
    d = d.dropna(subset=["account", "order_date"]).sort_values(["order_date", "order_id"])
    gap = d["order_date"].diff().dt.days
    return d[["order_id", "account"]].assign(gap_days=gap).reset_index(drop=True)


def recency_table(d, asof, lapse_days=45):
    asof = pd.Timestamp(asof)
    days = d[d["order_date"] < asof].groupby("account")["order_date"]
    out = pd.DataFrame({"recency": (asof - days.max()).dt.days, "frequency": days.size()})
    return out.assign(lapsed=out["recency"] > lapse_days).reset_index()


def velocity_alerts(d, minutes=30):
    d = d.dropna(subset=["account", "paid_at"]).sort_values(["paid_at", "order_id"])
    d = d.assign(wait=d.groupby("account")["paid_at"].diff().dt.seconds / 60)
    return d.loc[d["wait"] <= minutes, ["order_id", "account", "wait"]].reset_index(drop=True)


def paid_media_ctr(ads, exclude="email"):
    paid = ads["medium"] != exclude
    by = ads[paid & (ads["impressions"] > 0) & ads["clicks"].notna()].groupby("store", dropna=False)
    ctr = by["clicks"].sum() / by["impressions"].sum()
    return pd.DataFrame({"ctr": ctr, "flights": by.size()}).reset_index()


def review_action(risk, qty, price):
    big = qty * price > BIG_BASKET
    rules = [np.isnan(risk), risk >= 80, (risk >= 50) & big, (risk >= 50) | big]
    return np.select(rules, ["rescore", "block", "monitor", "review"], default="accept")


def price_band(price, cuts):
    edges = np.sort(np.r_[0, cuts, np.inf])
    labels = [f"band{i}" for i in range(1, len(edges))]
    return pd.cut(pd.Series(price), edges, labels=labels, ordered=False, right=False)


def spend_zscore(spend: pd.Series):
    return (spend - spend.mean()) / spend.std(ddof=0)


def clean_voucher(code):
    text = code.astype("str").fillna("")
    out = text.str.replace(r"[^A-Za-z0-9]", "", n=1, regex=True).str.upper()
    return out.mask(out == "", "NONE")


def trading_week(day):
    return day.dt.strftime("%Y-W%V")


def adstock(spend, decay=0.5):
    out = np.zeros(len(spend))
    carry = 0.0
    for i, amount in enumerate(spend):
        carry = carry * decay + amount
        out[i] = carry
    return out


def chargeback_model(d):
    d = d.dropna(subset=["chargeback", "risk", "qty"])
    fit = LogisticRegression(max_iter=1000, tol=1e-8).fit(d[["risk", "qty"]], d["chargeback"])
    return np.r_[fit.intercept_, fit.coef_[0]]


def spend_elasticity(spend, clicks):
    ok = (spend > 0) & (clicks > 0)
    if len(np.unique(spend[ok])) == 1:
        return {"elasticity": np.nan, "r2": 0.0}
    fit = stats.linregress(np.log(spend[ok]), np.log(clicks[ok]))
    return {"elasticity": fit.slope, "r2": fit.rvalue}


def reorder_units(daily_demand, lead_days, on_hand, case_size=12):
    demand = daily_demand * lead_days
    short = demand + stats.norm.ppf(0.95) * np.sqrt(demand) - on_hand
    if math.isnan(short):
        return math.nan
    if short <= 0:
        return 0.0
    return np.round(short / case_size) * case_size


def ab_test_p(conv_a, n_a, conv_b, n_b):
    if conv_a + conv_b in (0, n_a + n_b):
        return math.nan
    table = [[conv_a, n_a - conv_a], [conv_b, n_b - conv_b]]
    return stats.chi2_contingency(table, correction=False).pvalue


def markdown_price(price, rate=0.2, floor_price=1.99):
    return np.maximum(np.round(price * (1 - rate), 2), floor_price)


def brand_index(brand):
    levels = sorted(brand.dropna().unique())
    return brand.map({name: i for i, name in enumerate(levels, start=1)}).astype(float)
