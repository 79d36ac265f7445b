# Runs job.toml from the folder MVMC_FOLDER on two workers. See README.md.
name: mvmc

x-common: &common
  image: mvmc-dask
  pull_policy: never
  user: ${MVMC_USER:-1000:1000}
  init: true
  volumes:
    - ${MVMC_FOLDER:?name the folder that holds job.toml}:/data

services:
  scheduler:
    <<: *common
    command: [dask, scheduler, --host, scheduler, --port, "8786",
              --no-dashboard, --dashboard-address, "127.0.0.1:0"]
  worker:
    <<: *common
    command: [dask, worker, "tcp://scheduler:8786", --interface, eth0, --nthreads, "1",
              --memory-limit, 2GB, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    depends_on: [scheduler]
    deploy:
      replicas: 2
  job:
    <<: *common
    command: [mvmc, run, /data/job.toml, --scheduler, "tcp://scheduler:8786", --log-json]
    depends_on: [worker]

networks:
  default:
    internal: true  # no route in or out; remove this line if the job reads an object store
