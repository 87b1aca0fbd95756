#!/bin/sh
# Slurm's EpilogSlurmctld: ends the job's staging, if it has one that has not expired.
export PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin" # Slurm sets none
export TERRACE_CONFIG="${TERRACE_CONFIG:-/etc/terrace/terrace.yaml}"
mds release "job-$SLURM_JOB_ID" || true
