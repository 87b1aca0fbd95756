#!/bin/sh
# Slurm's PrologSlurmctld: stages the dataset that a job names with
# `sbatch --comment=stage:/ai/datasets/NAME`. If it cannot fit, the job does not start.
export PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin" # Slurm sets none
export TERRACE_CONFIG="${TERRACE_CONFIG:-/etc/terrace/terrace.yaml}"
case $SLURM_JOB_COMMENT in
*..*) exit 1 ;;
stage:/ai/datasets/*)
	exec mds stage "${SLURM_JOB_COMMENT#stage:}" --on "$SLURM_JOB_NODELIST" \
		--for 48h --name "job-$SLURM_JOB_ID" --wait --timeout 30m
	;;
esac
