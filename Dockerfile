# The BigQuery and Cloud Storage emulators, for the compose profile of that name.
FROM python:3.13-slim-bookworm AS emulators
# DuckDB would download its extensions at first use. 1.5.5 is the newest that has them on PyPI.
RUN pip install --no-cache-dir local-bigquery==0.4.0 gcp-storage-emulator==2026.7.19 \
 && pip install --no-cache-dir duckdb==1.5.5 duckdb-extension-spatial==1.5.5 duckdb-extension-ducklake==1.5.5 duckdb-extension-icu==1.5.5 \
 && extensions="/root/.duckdb/extensions/v1.5.5/linux_$(dpkg --print-architecture)" && mkdir -p "$extensions" \
 && find /usr/local/lib/python3.13 -name '*.duckdb_extension' -exec cp {} "$extensions" \;

FROM python:3.12-slim-bookworm AS airflow
ARG TARGETARCH
ARG HELM_VERSION=4.2.0
ARG KUBECTL_VERSION=1.34.3
ARG AIRFLOW_UID=50000
# ssh refuses to run as a user that has no name.
RUN apt-get update && apt-get install -y --no-install-recommends curl git openssh-client && rm -rf /var/lib/apt/lists/* \
 && useradd --non-unique --uid "$AIRFLOW_UID" --create-home airflow \
 && install -d -o airflow /opt/benchwatch /opt/benchwatch/airflow
RUN cd /tmp \
 && helm="helm-v$HELM_VERSION-linux-$TARGETARCH.tar.gz" \
 && curl -fsSL -O "https://get.helm.sh/$helm" -O "https://get.helm.sh/$helm.sha256sum" && sha256sum -c "$helm.sha256sum" \
 && tar -xzf "$helm" -C /usr/local/bin --strip-components=1 "linux-$TARGETARCH/helm" \
 && kubectl="https://dl.k8s.io/release/v$KUBECTL_VERSION/bin/linux/$TARGETARCH/kubectl" \
 && curl -fsSL -O "$kubectl" -O "$kubectl.sha256" && echo "$(cat kubectl.sha256)  kubectl" | sha256sum -c \
 && install kubectl /usr/local/bin/ && rm /tmp/helm-* /tmp/kubectl*
COPY pyproject.toml constraints.txt README.md /src/
COPY plugins /src/plugins
COPY dags /src/dags
COPY include /src/include
RUN pip install --no-cache-dir -c /src/constraints.txt '/src[postgres]' && rm -r /src
USER airflow
WORKDIR /opt/benchwatch
RUN benchwatch init .
ENV AIRFLOW_HOME=/opt/benchwatch/airflow AIRFLOW__CORE__DAGS_FOLDER=/opt/benchwatch/dags
