# What the three scripts beside this one share. Change the first two lines to suit your cluster.
PATH=/opt/mrcudapy/bin:/usr/local/bin:/usr/bin:/bin # Slurm gives them none.
LOGS=/var/log/mrcudapy
export PATH
unset COLUMNS

node=${SLURMD_NODENAME:-$(hostname -s)}

# Sends all output to this log, if it can be written.
log_to() {
    if mkdir -p "$LOGS" && touch "$LOGS/$1"; then exec >>"$LOGS/$1" 2>&1; fi
    echo "== $(date) ${0##*/}"
}

# Slurm numbers GPUs in PCI order.
test_gpus_of_job() {
    tested=$(CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-$SLURM_JOB_GPUS} \
        mrcudapy doctor --deep --timeout 20s)
    printf '%s\n' "$tested"
}

# One line for each error in a report, but for those that come of our own set-up.
errors_in() {
    printf '%s\n' "$1" | sed -n '/^error /{N;N;/may be sound/d;s/^error *//;s/\nevidence */: /;P;}' |
        grep -Ev '\[(no_driver|stub_library|driver_too_old)\]|the helper (crashed|ended|.*be started)'
}

# Fails only for a finding. So a mrcudapy that is missing, broken or unable to run drains nothing.
drain_if_sick() {
    report=$(unset CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER && mrcudapy doctor --timeout 20s)
    printf '%s\n' "$report"
    reason=$({ errors_in "$report"; errors_in "$tested" | grep self_test_failed; } | head -n 1)
    [ -n "$reason" ] || return 0
    # Somebody else's reason is kept.
    scontrol show node "$node" | grep -q ' State=[A-Z+]*DRAIN' ||
        scontrol update NodeName="$node" State=DRAIN Reason="mrcudapy: $reason"
    return 1
}
