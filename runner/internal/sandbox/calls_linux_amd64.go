package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// legacyTimeCalls have given way to utimensat in C libraries and in Go.
var legacyTimeCalls = []uint32{unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}

func addLegacyCalls(calls map[uint32]attributeCall) {
	calls[unix.SYS_CHMOD] = attributeCall{change: setMode, byPath: true}
	calls[unix.SYS_CHOWN] = attributeCall{change: setOwner, byPath: true}
	calls[unix.SYS_LCHOWN] = attributeCall{change: setOwner, byPath: true, noFollow: true}
}
