import pytest

from tests.support.charts import helm
from tests.support.real.cluster import RealCluster
from tests.support.real.sandbox import RealSandbox


@pytest.fixture(scope="module")
def real_cluster():
    helm()  # It may have to be downloaded, and there is no route out afterwards.
    with RealSandbox() as sandbox:
        cluster = RealCluster(sandbox)
        cluster.install_operator()
        yield cluster


@pytest.fixture
def cluster(real_cluster):
    yield real_cluster
    real_cluster.print_operator_logs()
    real_cluster.wipe()
