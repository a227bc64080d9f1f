import os
import shutil
import sys

import pytest
from hypothesis import settings

import polars_tice as tice

settings.register_profile("quick", max_examples=150, derandomize=True, deadline=None)
settings.register_profile("long", max_examples=5_000, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(params=[tice.Forest(), tice.Paper()], ids=["forest", "paper"])
def method(request):
    return request.param


@pytest.fixture(params=["in-memory", "streaming"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    if shutil.which("java") is None:
        (pytest.fail if os.environ.get("REQUIRE_SPARK") else pytest.skip)("Spark needs Java 17")
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    options = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
    yield session
    session.stop()
