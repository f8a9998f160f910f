# What the three scripts beside this one share. Change the first two lines to suit your cluster.
PATH=/opt/mrcudapy/bin:/usr/local/bin:/usr/bin:/bin # Slurm gives them none.
LOGS=/var/log/mrcudapy
export PATH

node=${SLURMD_NODENAME:-$(hostname -s)}

# Sends all output to this log, if it can be written.
log_to() {
    if mkdir -p "$LOGS" && touch "$LOGS/$1"; then exec >>"$LOGS/$1" 2>&1; fi
    echo "== $(date) ${0##*/}"
}

# A GPU that fails is quarantined, which drain_if_sick then finds. Slurm numbers them in PCI order.
test_gpus_of_job() {
    CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-$SLURM_JOB_GPUS} \
        mrcudapy doctor --deep --timeout 20s
}

# Fails only for a finding. So a mrcudapy that is missing, broken or unable to run drains nothing.
drain_if_sick() {
    report=$(unset CUDA_VISIBLE_DEVICES COLUMNS && mrcudapy doctor --timeout 20s)
    printf '%s\n' "$report"
    ours='\[(no_driver|stub_library|driver_too_old)\]|mrcudapy-helper'
    reason=$(printf '%s\n' "$report" | sed -n '/^error /{N;s/^error *//;s/\nevidence */: /;p;}' |
        grep -Ev "$ours" | head -n 1)
    [ -n "$reason" ] || return 0
    # Somebody else's reason is kept.
    scontrol show node "$node" | grep -q ' State=[A-Z+]*DRAIN' ||
        scontrol update NodeName="$node" State=DRAIN Reason="mrcudapy: $reason"
    return 1
}
