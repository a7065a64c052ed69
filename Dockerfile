FROM python:3.13-slim AS base
ENV PATH=/opt/fim/bin:$PATH PYTHONUNBUFFERED=1

# Numba's cache is valid for one kind of CPU. These are the oldest kinds that NumPy runs on, so
# the kernels compiled here serve on every host.
FROM base AS base-amd64
ENV NUMBA_CPU_NAME=x86-64-v2 NUMBA_CPU_FEATURES=""
FROM base AS base-arm64
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""
# Only BuildKit sets TARGETARCH. Without it, the kernels are compiled for the CPU that builds them.
FROM base AS base-native

# hadolint ignore=DL3006
FROM base-${TARGETARCH:-native} AS build
WORKDIR /source
COPY requirements/runtime.txt .
RUN python -m venv /opt/fim && pip install --no-cache-dir --no-deps -r runtime.txt
COPY . .
RUN pip install --no-cache-dir --no-deps .
# The cache is keyed by path, and from /source Python would import the uninstalled copy.
WORKDIR /
RUN NUMBA_CACHE_DIR=/opt/fim/kernels python -c "from fim_service.process.warm_up import warm_up; warm_up()" \
    && chmod -R a+rX /opt/fim/kernels

# hadolint ignore=DL3006
FROM base-${TARGETARCH:-native}
RUN useradd --uid 10001 --no-create-home fim && install -d -o fim -g fim /data
COPY --from=build /opt/fim /opt/fim
USER 10001
WORKDIR /data
VOLUME /data
ENV FIM_HOST=0.0.0.0 FIM_DATA_DIR=/data NUMBA_CACHE_DIR=/tmp/kernels
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/healthz' % os.getenv('FIM_PORT', 8000))"]
# Numba reads a cache only from a folder that it can write to. With a copy in /tmp, the image
# runs as any user and on a read-only root.
ENTRYPOINT ["sh", "-c", "cp -RT /opt/fim/kernels \"$NUMBA_CACHE_DIR\" && exec fim \"$@\"", "fim"]
CMD ["serve"]
