"""Rasters, points and spatial blocks."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import rasterio.shutil
from rasterio import Affine
from rasterio.warp import transform

import costcut
from costcut.geo import rasters
from samples import BASE_ARGUMENTS, save_csv, simulate_predictions

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

UTM_GRID = {"crs": "EPSG:32633", "transform": Affine(100, 0, 500_000, 0, -100, 5_000_000)}
UTM_SCALE_FACTOR = 0.9996
HTML_ARGUMENTS = ("--format", "html")
DATA_PIXEL_COUNT = 1979
NOT_SCORED_CODE = 254
NO_DATA_CODE = 255

TERRA_SCRIPT = """
library(terra)
layers <- rast(file.path(commandArgs(TRUE)[1], c("blockcv_bio_5.tif", "blockcv_bio_12.tif")))
sites <- read.csv(file.path(commandArgs(TRUE)[1], "blockcv_species.csv"))
sites <- cbind(sites, extract(layers, sites[c("x", "y")]))
fit <- glm(occ ~ poly(bio_5, 2) + log(bio_12), binomial, sites)
saveRDS(fit, "fit.rds")
act <- predict(layers, fit, type = "response", na.rm = TRUE) >= 1 / 3
writeRaster(act, "terra.tif", datatype = "INT1U", NAflag = 255)
cat(global(act * cellSize(act, unit = "km", rcx = 1000), "sum", na.rm = TRUE)[[1]])
"""


def write_raster(path, values, scale=None, offset=0, band_names=None, **profile):
    bands = np.array(values, ndmin=3)
    band_count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, band_count, dtype=bands.dtype, **(UTM_GRID | profile)
    ) as dataset:
        dataset.write(bands)
        if scale:
            dataset.scales = [scale]
            dataset.offsets = [offset]
        if band_names:
            dataset.descriptions = band_names
    return path


def write_encoded_raster(probabilities, encoding):
    """Write `probabilities` in `encoding`, and return the arguments that read the file."""
    per_mille = np.nan_to_num(1000 * probabilities, nan=-1).round().astype("int16")
    has_data = per_mille >= 0
    float32_scale = float(np.float32(0.001))
    match encoding:
        case "scale":
            write_raster("input.tif", per_mille, float32_scale, nodata=-1)
        case "offset":
            shifted = np.where(has_data, per_mille + 500, -1)
            write_raster("input.tif", shifted, float32_scale, offset=-0.5, nodata=-1)
        case "scale_option":
            write_raster("input.tif", per_mille, nodata=-1)
            return ["input.tif", "--scale", 1000]
        case "undeclared_nodata":
            write_raster("input.tif", np.nan_to_num(probabilities, nan=-9999))
        case "named_band":
            bands = [1 - probabilities, probabilities]
            write_raster("input.tif", bands, band_names=["absent", "P"])
        case "mask":
            write_raster("input.tif", np.nan_to_num(probabilities))
            with rasterio.open("input.tif", "r+") as dataset:
                dataset.write_mask(has_data)
        case "AAIGrid" | "netCDF":
            path = "input.asc" if encoding == "AAIGrid" else "input.nc"
            write_raster("input.tif", np.nan_to_num(probabilities, nan=-9), nodata=-9)
            rasterio.shutil.copy("input.tif", path, driver=encoding)
            return [path]
    return ["input.tif"]


def write_categorical_raster(directory, codes, labels):
    Path(directory).mkdir()
    write_raster(f"{directory}/cover.tif", codes.astype("uint8"))
    categories = "".join(f"<Category>{label}</Category>" for label in labels)
    band = f'<PAMRasterBand band="1"><CategoryNames>{categories}</CategoryNames></PAMRasterBand>'
    Path(f"{directory}/cover.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


def read_pixels(path="out.tif"):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


def compute_expected_codes(probabilities):
    return np.where(np.isnan(probabilities), NO_DATA_CODE, probabilities >= 0.2)


@pytest.fixture
def result(cli, monkeypatch):
    monkeypatch.setattr(rasters, "_PIXELS_PER_WINDOW", 500)
    result = costcut.analyse("y", "p", data=simulate_predictions(), cost_ratio=4)
    Path("result.json").write_bytes(result.analysis.to_json())
    return result


@pytest.fixture
def probabilities():
    values = simulate_predictions(2000, 1).p.round(2).to_numpy().reshape(40, 50).copy()
    values[:3, :7] = np.nan
    return values


@pytest.fixture
def point_probabilities(probabilities):
    return probabilities[~np.isnan(probabilities)]


@pytest.fixture
def points(probabilities, point_probabilities):
    """Return one off-center point in each pixel that has data, with a simulated outcome."""
    row_indices, column_indices = np.nonzero(~np.isnan(probabilities))
    x, north = UTM_GRID["transform"] @ (column_indices + 0.37, row_indices + 0.61)
    longitude, latitude = transform(UTM_GRID["crs"], "EPSG:4326", x, north)
    labels = np.random.default_rng(0).random(len(x)) < point_probabilities
    return pd.DataFrame({"x": x, "north": north, "lon": longitude, "lat": latitude, "y": labels})


@pytest.fixture
def closed_port():
    """Reserve a loopback port that refuses connections."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield reserved_socket.getsockname()[1]


def test_action_raster_preserves_grid_and_report_states_totals(
    cli, result, probabilities, read_pdf_pages
):
    input_path = write_raster("input.tif", probabilities.astype("float32"))
    run = cli("apply", "result.json", input_path, "--out", "out.tif", "--gain", "gain.tif")
    with rasterio.open("out.tif") as dataset:
        assert dataset.crs == UTM_GRID["crs"]
        assert dataset.transform == UTM_GRID["transform"]
        assert dataset.nodata == NO_DATA_CODE
        assert dataset.compression.name == "deflate"
        colormap = dataset.colormap(1)
    assert colormap[1] == (11, 92, 173, 255)
    assert colormap[NO_DATA_CODE][3] == 0
    assert (read_pixels() == compute_expected_codes(probabilities)).all()
    assert read_pixels("gain.tif") == pytest.approx(5 * probabilities - 1, abs=1e-6, nan_ok=True)

    selected_probabilities = probabilities[probabilities >= 0.2]
    selected_count = len(selected_probabilities)
    area_km2 = selected_count / 100 / UTM_SCALE_FACTOR**2
    assert f"Act on {selected_count:,} of 1,979 cells: {area_km2:.3g} km²" in run.out
    (page,) = read_pdf_pages("out.pdf")
    expected_events = float(f"{selected_probabilities.sum():.2g}")
    assert f"{expected_events:.0f} events expected inside" in page
    depends_on_ratio = (probabilities >= 1 / 9) & (probabilities < 1 / 3)
    assert f"{depends_on_ratio.sum() / DATA_PIXEL_COUNT:.0%} of the area depends" in page
    assert " 1 km " in page
    assert not re.search(r"(src|href)=\"(?!data:)", Path("out.html").read_text())


@pytest.mark.parametrize(
    "encoding",
    [
        "scale",
        "offset",
        "scale_option",
        "named_band",
        "AAIGrid",
        "netCDF",
        "mask",
        "undeclared_nodata",
    ],
)
def test_decisions_are_invariant_to_raster_encoding(cli, result, probabilities, encoding):
    input_arguments = write_encoded_raster(probabilities, encoding)
    run = cli("apply", "result.json", *input_arguments, "--out", "out.tif", *HTML_ARGUMENTS)
    assert run.code == 0
    assert (read_pixels() == compute_expected_codes(probabilities)).all()


@pytest.mark.parametrize(
    ("corrupt_values", "expected_message"),
    [
        (lambda values: values * 1000, "--scale 1000"),
        (lambda values: np.nan_to_num(values, nan=-1), "declare it"),
        (
            lambda values: np.nan_to_num(values, nan=-1),
            "input.tif has 21 values below 0 (first -1, at the pixel in row 1, column 1)",
        ),
        (lambda values: np.nan_to_num(values, nan=2), "The other values are probabilities"),
        (lambda values: np.where(np.isnan(values), 1e200, values), "magnitude above 1e+100"),
        (lambda values: values / np.nansum(values), "raw output"),
        (lambda values: [values, values], "needs a raster for"),
        (lambda values: values * np.nan, "Only 0 of the 0 pixels"),
    ],
)
def test_reject_invalid_raster_without_writing_output(
    cli, result, probabilities, corrupt_values, expected_message
):
    input_path = write_raster("input.tif", corrupt_values(probabilities))
    run = cli("apply", "result.json", input_path, "--out", "out.tif")
    assert run.is_rejected_with(expected_message)
    assert sorted(path.name for path in Path().iterdir()) == ["input.tif", "result.json"]


def test_reject_overwrites_raster_as_table_and_remote_source(
    cli, result, probabilities, closed_port
):
    input_path = write_raster("input.tif", probabilities)
    arguments = ("apply", "result.json", input_path)
    assert cli(*arguments, "--out", input_path).is_rejected_with("is an input")
    Path("out.pdf").write_text("unrelated file")
    assert cli(*arguments, "--out", "out.tif").is_rejected_with("out.pdf")
    assert cli("report", input_path, *BASE_ARGUMENTS, "--out", "r").is_rejected_with("is a raster")

    vrt_path = Path("remote.vrt")
    rasterio.shutil.copy(input_path, vrt_path.name, driver="VRT")
    remote_source = f'"0">/vsicurl/http://127.0.0.1:{closed_port}/input.tif'
    vrt_path.write_text(vrt_path.read_text().replace('"1">input.tif', remote_source))
    run = cli("apply", "result.json", vrt_path, "--out", "other.tif")
    assert run.is_rejected_with("Use a local copy")


@pytest.mark.parametrize("capacity", [0, 137, 5000])
def test_raster_capacity_selects_same_pixels_as_action_list(result, probabilities, capacity):
    input_path = write_raster("input.tif", probabilities)
    result.apply(input_path, out="out.tif", capacity=capacity, format="html")
    actions = result.apply(probabilities.ravel(), capacity=capacity)
    # -1 wraps to NO_DATA_CODE.
    expected_codes = actions.act.fillna(-1).to_numpy(np.uint8)
    assert (read_pixels().ravel() == expected_codes).all()


@pytest.mark.parametrize(
    ("crs", "grid_transform", "shape", "expected_km2"),
    [
        ("EPSG:4326", Affine(0.25, 0, -180, 0, -0.25, 90), (720, 1440), 510_065_622),
        ("EPSG:4326", Affine(1, 0, 10, 0, 1, 60), (1, 1), 6123.1),
        (
            "EPSG:3857",
            Affine(1113.195, 0, 0, 0, -2261.17, 8_625_823),
            (100, 100),
            6123.1 * 226_117 / 226_085,
        ),
        ("ESRI:54009", Affine(1e6, 0, -18e6, 0, -1e6, 9e6), (18, 36), 648e6),
    ],
)
def test_areas_are_measured_on_ellipsoid(result, crs, grid_transform, shape, expected_km2):
    input_path = write_raster("input.tif", np.full(shape, 0.5), crs=crs, transform=grid_transform)
    metrics = result.apply(input_path, out="out.tif", format="html")
    assert metrics.km2_acted_on[0] == pytest.approx(expected_km2, rel=2e-4)


@pytest.mark.usefixtures("result")
def test_predictor_rasters_are_matched_by_name_and_require_same_grid():
    rng = np.random.default_rng(0)
    heat = rng.normal(size=(30, 30))
    soil = rng.integers(1, 4, (30, 30)).astype("uint8")
    data = pd.DataFrame({"heat": heat.ravel(), "soil": soil.ravel()})
    data["y"] = rng.random(900) < 1 / (1 + np.exp(3 - 2 * data.heat - data.soil))
    formula_result = costcut.analyse(data=data, formula="y ~ heat + factor(soil)", cost_ratio=2)
    expected_codes = formula_result.apply(data).act.to_numpy(int).reshape(30, 30)
    heat[0, 0] = 1e6  # An outlier.
    soil[0, 1] = 9  # An unknown level.
    expected_codes[0, :2] = NOT_SCORED_CODE
    input_paths = [write_raster("soil.tif", soil), write_raster("wc2_heat.tif", heat)]
    formula_result.apply(input_paths, out="out.tif", format="html")
    assert (read_pixels() == expected_codes).all()

    shifted_transform = UTM_GRID["transform"] @ Affine.translation(0.5, 0)
    for profile in ({"crs": "EPSG:32634"}, {"transform": shifted_transform}):
        write_raster("soil.tif", soil, **profile)
        with pytest.raises(costcut.InputError, match="differ in"):
            formula_result.apply(input_paths, out="out.tif")


def test_action_raster_equals_terra_prediction(cli, shared, program, requires_r, read_pdf_pages):
    data_directory = shared / "data"
    Path("map.R").write_text(TERRA_SCRIPT)
    terra_process = subprocess.run(
        [program("Rscript"), "map.R", data_directory], capture_output=True, check=True
    )
    expected_km2 = float(terra_process.stdout)
    report_arguments = ["report", data_directory / "blockcv_species.csv", "--cost-ratio", 2]
    report_arguments += ["--raster", data_directory / "blockcv_*.tif", "--coords", "x,y"]
    apply_arguments = ["apply", "r/result.json", *data_directory.glob("*.tif"), "--rule", "cost"]
    for model_arguments in (
        ("--formula", "occ ~ poly(bio_5, 2) + log(bio_12)"),
        ("--r-model", "fit.rds", *HTML_ARGUMENTS),
    ):
        assert cli(*report_arguments, *model_arguments, "--out", "r").code == 0
        run = cli(*apply_arguments, "--out", "out.tif", *HTML_ARGUMENTS)
        assert (read_pixels() == read_pixels("terra.tif")).all()
        assert f"{round(expected_km2, -2):,.0f} km²" in run.out
        if "--formula" in model_arguments:
            assert "taken to be surveyed absences" in read_pdf_pages("r/report.pdf")[0]


def test_points_sample_raster_and_result_omits_coordinates(
    cli, probabilities, points, point_probabilities
):
    raster_path = write_raster("suitability.tif", probabilities)
    arguments = ["analyse", save_csv(points), "--outcome", "y", "--prob", raster_path]
    arguments += ["--cost-ratio", 4]
    expected_tp = (points.y & (point_probabilities >= 0.2)).sum()
    for coordinate_arguments in (["x,north"], ["lon,lat"], ["x,north", "--crs", 32633]):
        run = cli(*arguments, "--coords", *coordinate_arguments, "--json")
        assert run.result["counts"]["tp"] == expected_tp
        assert np.sum(run.result["space"]["found"]) == expected_tp
        assert not re.search(r" (50\d{4}|499\d{4}|15\.0[0-6]\d{3}|45\.1\d{4})", run.out)
    assert run.result["space"]["square"] == 1
    assert cli(*arguments, "--coords", "lat,lon").is_rejected_with("X first")
    assert cli(*arguments, "--coords", "north,x").is_rejected_with("has no value at")
    assert cli(*arguments).is_rejected_with("--coords")


@pytest.mark.parametrize("suffix", ["geojson", "gpkg"])
def test_write_action_list_as_point_layer(cli, result, points, point_probabilities, suffix):
    data = points.assign(p=point_probabilities, fid="007")[:50]
    output_path = f"out.{suffix}"
    arguments = ["apply", "result.json", save_csv(data), "--coords", "x,north"]
    arguments += ["--out", output_path]
    assert cli(*arguments).is_rejected_with("--crs")
    assert cli(*arguments, "--crs", "EPSG:32633").code == 0
    _, layer = pyogrio.read_arrow(output_path)
    assert layer["act"].to_pylist() == (data.p >= 0.2).tolist()
    assert layer["fid"][0].as_py() == "007"
    if suffix == "geojson":
        first_feature = json.loads(Path(output_path).read_text())["features"][0]
        coordinates = first_feature["geometry"]["coordinates"]
        assert coordinates == pytest.approx([data.lon[0], data.lat[0]], abs=1e-6)
    else:
        assert pyogrio.read_info(output_path)["crs"] == "EPSG:32633"


def test_spatial_blocks_reject_model_that_fits_only_autocorrelation():
    rng = np.random.default_rng(1)
    cluster_indices = np.arange(1200) % 24
    locations = rng.random((24, 2))[cluster_indices] * 1e5 + rng.normal(0, 300, (1200, 2))
    predictors = {
        f"v{index}": rng.normal(size=24)[cluster_indices] + rng.normal(0, 0.05, 1200)
        for index in range(12)
    }
    data = pd.DataFrame(predictors | {"e": locations[:, 0], "n": locations[:, 1]})
    data["y"] = rng.random(1200) < rng.choice([0.1, 0.9], 24)[cluster_indices]
    options = {"data": data, "formula": "y ~ " + " + ".join(predictors), "cost_ratio": 1}
    assert costcut.analyse(**options, distinct_rows=True).verdict == "use"
    assert costcut.analyse(**options, coords="e,n").verdict not in ("use", "recalibrate")
    blocked_result = costcut.analyse(**options, coords="e,n", crs="EPSG:32633", block_size="25km")
    assert blocked_result.space.block_size == 25
    assert blocked_result.clusters <= 25


@pytest.mark.parametrize(
    ("column", "negative_label", "event_arguments"),
    [
        ("y", "Background", ["--event", "presence"]),
        ("y", "pseudo-absence", ["--event", "presence"]),
        ("kind", "pseudoabsence", []),
    ],
)
def test_reject_background_points(cli, column, negative_label, event_arguments):
    data = simulate_predictions()
    data[column] = np.where(data.y, "presence", negative_label)
    run = cli("analyse", save_csv(data), *BASE_ARGUMENTS, *event_arguments)
    assert run.is_rejected_with("not absences")


def test_missing_rasterio_error_names_geo_extra(cli, result, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    Path("input.tif").touch()
    run = cli("apply", "result.json", "input.tif", "--out", "out.tif")
    assert run.code == 1
    assert '".[geo]"' in run.err


def test_categorical_raster_is_matched_by_label_not_code(cli, probabilities, points):
    cover_codes = np.arange(2000).reshape(40, 50) % 3
    write_categorical_raster("training", cover_codes, ["wood", "crop", "town"])
    write_categorical_raster("recoded", 2 - cover_codes, ["town", "crop", "wood"])
    is_wood = cover_codes[~np.isnan(probabilities)] == 0
    points["y"] = is_wood ^ (points.index % 10 == 0)
    result = costcut.analyse(
        data=points, formula="y ~ cover", raster="training", coords="x,north", cost_ratio=1
    )
    assert sorted(result.rule.formula.levels["cover"]) == ["crop", "town", "wood"]
    result.apply("recoded", out="out.tif", format="html")
    assert (read_pixels() == (cover_codes == 0)).all()


def test_reject_projected_raster_for_model_of_longitude(
    cli, probabilities, points, point_probabilities
):
    data = points.assign(p=point_probabilities)
    result = costcut.analyse(data=data, formula="y ~ p + lon", coords="lon,lat", cost_ratio=4)
    with pytest.raises(costcut.InputError, match="must be in EPSG:4326"):
        result.apply(write_raster("p.tif", probabilities), out="out.tif")


def test_score_that_is_a_coordinate_is_rejected_for_a_raster(cli, points, probabilities):
    labels = (points.north > points.north.median()).astype(int)
    result = costcut.analyse(
        "y", score="north", data=points.assign(y=labels), coords="x,north", crs=32633, cost_ratio=1
    )
    raster_path = write_raster("grid.tif", probabilities)
    with pytest.raises(costcut.InputError, match='"north", is one of the `coords`'):
        result.apply(raster_path, out="out.tif", format="html")


def test_rows_with_outlying_or_missing_coordinates_are_kept(points, point_probabilities):
    data = points.assign(p=point_probabilities)
    data.loc[:4, ["x", "north"]] = 0
    data.loc[10:99, "x"] = np.nan
    result = costcut.analyse("y", "p", data=data, coords="x,north", crs=32633, cost_ratio=4)
    assert result.n == DATA_PIXEL_COUNT
    assert result.space.square == 1
    assert result.verdict == "use"
