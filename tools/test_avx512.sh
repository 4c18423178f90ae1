#!/usr/bin/env bash
# Runs C tests on the Skylake-X that Bochs emulates, so that any x86-64 machine can test the AVX-512
# kernels. The guest is Linux with busybox. It has no network and no disk, and reports on a serial port.
#
#   test_avx512.sh GUEST FOLDER PROGRAM...
#
# GUEST is what `setup.sh guest` unpacked, and FOLDER gets the image and the logs. The guest is
# stopped after TALLOW_BOCHS_SECONDS (1800).
set -euo pipefail

guest=$(realpath "${1:?name the folder with the kernel of the guest}")
folder=$(realpath -m "${2:?name the folder to work in}")
: "${3:?name the test programs}"
programs=("${@:3}")
seconds=${TALLOW_BOCHS_SECONDS:-1800}

stop() {
    echo "test-avx512: $*" >&2
    exit 1
}

make_root() {
    local root=$1 program library
    mkdir -p "$root"/{bin,dev,proc,sys,tests,tmp}
    cp "$guest/bin/busybox" "$root/bin"
    for program in "${programs[@]}"; do
        strip -o "$root/tests/${program##*/}" "$program"
    done
    for library in $(ldd "${programs[@]}" | grep -o '/[^ ]* (0x' | cut -d ' ' -f 1 | sort -u); do
        cp --dereference --parents "$library" "$root"
    done
    cat >"$root/init" <<EOF
#!/bin/busybox sh
busybox mount -t devtmpfs dev /dev
busybox mount -t proc proc /proc
busybox mount -t sysfs sys /sys
export TALLOW_TEST_SMALL=1
for name in ${programs[*]##*/}; do
    echo "== \$name"
    /tests/\$name
    echo "== \$name exited with \$?"
done
busybox stty -F /dev/console sane # waits until the port has sent everything
busybox reboot -f
EOF
    chmod +x "$root/init"
}

# A reboot or a panic is a triple fault, which ends Bochs. clearcpuid hides XSAVEC, XSAVES and
# protection keys, leaving Linux the plain XSAVE. The other options shorten the boot.
make_image() {
    local disc=$folder/disc
    rm -rf "$disc" "$folder/root"
    mkdir -p "$disc"
    make_root "$folder/root"
    (cd "$folder/root" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$disc/initrd"
    cp "$guest"/boot/vmlinuz-* "$disc/linux"
    cp "$guest/usr/lib/ISOLINUX/isolinux.bin" "$guest/usr/lib/syslinux/modules/bios/ldlinux.c32" "$disc"
    echo "default linux initrd=initrd console=ttyS0,115200 quiet reboot=t panic=-1" \
        "clearcpuid=321,323,516 mitigations=off nokaslr cryptomgr.notests" \
        "initcall_blacklist=trace_eval_init,tracer_init_tracefs" >"$disc/isolinux.cfg"
    genisoimage -quiet -o "$folder/boot.iso" -b isolinux.bin -no-emul-boot -boot-load-size 4 \
        -boot-info-table "$disc"
    rm -r "$disc" "$folder/root"
}

# Debian's Bochs starts in its debugger. Of its displays, only `term` needs neither X nor a socket,
# and with that it ignores SIGTERM.
run_guest() {
    local deadline=$((SECONDS + seconds))
    cat >bochsrc <<EOF
cpu: model=corei7_skylake_x, ips=200000000, reset_on_triple_fault=0
memory: guest=512, host=512
clock: sync=none
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=/usr/share/vgabios/vgabios.bin
display_library: term
sound: driver=dummy
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.log
panic: action=fatal
error: action=ignore
EOF
    printf 'continue\nquit\n' >commands
    : >console.log
    TERM=vt100 timeout --foreground --kill-after 1 "$seconds" bochs -f bochsrc -rc commands \
        </dev/null >bochs.log 2>&1 &
    emulator=$!
    trap 'kill $emulator' EXIT
    tail --lines +1 --follow --sleep-interval 0.2 --pid $emulator console.log |
        grep --line-buffered -v '^\[ RUN ' || true
    trap - EXIT
    ((SECONDS < deadline)) || stop "the guest was stopped after $seconds s. The logs are in $folder"
}

check_report() {
    local name report faults=()
    for name in "${programs[@]##*/}"; do
        report=$(tr -d '\r' <console.log | sed -n "/^== $name\$/,/^== $name exited/p")
        grep -q "^== $name exited" <<<"$report" ||
            stop "the guest died before $name had ended. The logs are in $folder"
        if ! grep -qx "== $name exited with 0" <<<"$report" || ! grep -q '^\[ *OK \]' <<<"$report"; then
            faults+=("$name failed.")
        elif ! grep -qx 'A small run, on avx512' <<<"$report"; then
            faults+=("$name did not run the AVX-512 kernels.")
        fi
    done
    ((${#faults[@]} == 0)) || stop "${faults[*]}"
    echo "test-avx512: $(grep -c '^\[ *OK \]' console.log) tests passed on the AVX-512 kernels"
}

make_image
cd "$folder"
run_guest
check_report
