//go:build !wasip1

package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
)

// longestAddress is what every system allows for the path of a socket.
const longestAddress = 100

// atSocket calls fn with an address for the socket at path. On Linux that may be of any length.
func atSocket[T any](path string, fn func(address string) (T, error)) (none T, err error) {
	if len(path) <= longestAddress || runtime.GOOS != "linux" {
		return fn(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	defer func() { _ = dir.Close() }() // it was only read
	return fn(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

// listen replaces the socket that a dead owner may have left. The caller holds the space's lock.
func listen(path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return atSocket(path, func(address string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
		if err == nil {
			listener.SetUnlinkOnClose(false) // the address may mean another file by then
		}
		return listener, err
	})
}

// errNobody means that nothing listens on the socket, so nothing was sent.
var errNobody = errors.New("the space's owner does not answer")

func socketClient(path string) fetch.Client {
	return nethttp.NewClient(nethttp.Options{Dial: func(ctx context.Context) (net.Conn, error) {
		conn, err := atSocket(path, func(address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", address)
		})
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errNobody, err)
		}
		return conn, nil
	}})
}
