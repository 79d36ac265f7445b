# One image for the job, the scheduler and the workers. From the project's root:
#   docker build -f deploy/Dockerfile -t mvmc-dask .
FROM python:3.14-slim
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY mvmc_dask ./mvmc_dask
RUN python -m pip install --no-cache-dir ".[all]"
# Dask's own setting makes glibc return freed memory at once, which slows the kernels.
ENV MALLOC_TRIM_THRESHOLD_=134217728 MALLOC_MMAP_THRESHOLD_=33554432 HOME=/tmp
USER 1000:1000
WORKDIR /data
CMD ["mvmc", "--help"]
