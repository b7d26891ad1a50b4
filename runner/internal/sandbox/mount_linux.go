//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"
)

// tree is a copy of a granted path's mounts that is not attached anywhere yet.
type tree struct {
	fd     int
	target string
}

// buildRoot replaces the file system with one that holds only the grants. The copies are taken
// first and attached once the old root is gone, so a link that an earlier command left at a
// mount point cannot lead outside.
func buildRoot(p Policy) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	trees, err := copyTrees(p)
	if err != nil {
		return err
	}
	if err := enterEmptyRoot(p.Tasks); err != nil {
		return err
	}
	if err := fillDev(); err != nil {
		return err
	}
	for _, t := range trees {
		if err := t.attach(); err != nil {
			return fmt.Errorf("mount %s: %w", t.target, err)
		}
	}
	for name, target := range p.Links {
		// This fails where a grant already shows the name.
		if os.MkdirAll(path.Dir(name), 0o755) == nil {
			_ = unix.Symlink(target, name)
		}
	}
	// Root needs no capability to write under /proc/sys, or to change the mode of /dev/null.
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	err = errors.Join(unix.MountSetattr(unix.AT_FDCWD, "/proc", 0, readOnly), unix.MountSetattr(unix.AT_FDCWD, "/", 0, readOnly))
	return os.NewSyscallError("mount_setattr", err)
}

func copyTrees(p Policy) (trees []tree, err error) {
	add := func(source, target string, attributes uint64) error {
		fd, err := openExactly(source)
		if err != nil {
			return &os.PathError{Op: "open", Path: source, Err: err}
		}
		defer closeFD(fd)
		const flags = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
		copied, err := unix.OpenTree(fd, "", flags|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err != nil {
			return &os.PathError{Op: "open_tree", Path: source, Err: err}
		}
		trees = append(trees, tree{copied, target})
		return os.NewSyscallError("mount_setattr", unix.MountSetattr(copied, "", flags, &unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_NOSUID}))
	}
	for _, device := range devices {
		if err := add(device, device, unix.MOUNT_ATTR_RDONLY); err != nil {
			return nil, err
		}
	}
	for _, granted := range p.Paths {
		attributes := uint64(unix.MOUNT_ATTR_NODEV)
		if !granted.Writable {
			attributes |= unix.MOUNT_ATTR_RDONLY
		}
		// A toolchain may have been removed since the runner started.
		if err := add(granted.Source, granted.Target, attributes); err != nil && (granted.Writable || !errors.Is(err, unix.ENOENT)) {
			return nil, err
		}
	}
	return trees, nil
}

func enterEmptyRoot(tasks int) error {
	const stage = "/dev" // any folder would do, and this one always exists
	if err := unix.Mount("tmpfs", stage, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755,size=1m"); err != nil {
		return os.NewSyscallError("mount tmpfs", err)
	}
	// The kernel grants a new /proc only while an old one is in view.
	if err := mountNew("proc", stage+"/proc", unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	if err := unix.Chdir(stage); err != nil {
		return os.NewSyscallError("chdir", err)
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("umount", err)
	}
	limitTasks(tasks)
	return os.NewSyscallError("chdir", unix.Chdir("/"))
}

// limitTasks sets what hard limits the kernel has; the supervisor's own count is the backstop.
func limitTasks(tasks int) {
	var system unix.Utsname
	var major, minor int
	if unix.Uname(&system) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	}
	since := func(wantMajor, wantMinor int) bool {
		return major > wantMajor || major == wantMajor && minor >= wantMinor
	}
	if since(5, 14) { // counted for each user namespace since then, but it never binds root
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: uint64(tasks), Max: uint64(tasks)})
	}
	if since(6, 14) { // before that, pid_max is the whole machine's
		const reserved = 300 // ids that the kernel skips once it has wrapped around
		_ = os.WriteFile("/proc/sys/kernel/pid_max", []byte(strconv.Itoa(tasks+reserved)), 0)
	}
}

func fillDev() error {
	return errors.Join(
		mountNew("tmpfs", "/dev/shm", unix.MS_NODEV, "mode=1777,size=512m"),
		mountNew("devpts", "/dev/pts", unix.MS_NOEXEC, "newinstance,ptmxmode=666,max=64"),
		os.Symlink("pts/ptmx", "/dev/ptmx"),
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"),
		os.Symlink("fd/2", "/dev/stderr"),
	)
}

func mountNew(kind, target string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return os.NewSyscallError("mount "+kind, unix.Mount(kind, target, kind, flags|unix.MS_NOSUID, options))
}

func (t tree) attach() error {
	defer closeFD(t.fd)
	if isFolder(t.fd) {
		if err := os.MkdirAll(t.target, 0o755); err != nil {
			return err
		}
	} else {
		if err := os.MkdirAll(path.Dir(t.target), 0o755); err != nil {
			return err
		}
		if err := unix.Mknod(t.target, unix.S_IFREG|0o644, 0); err != nil && err != unix.EEXIST {
			return err
		}
	}
	return unix.MoveMount(t.fd, "", unix.AT_FDCWD, t.target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
