package hosted

import (
	"bytes"
	"log/slog"

	"github.com/perdure/perdure/internal/host"
)

// Logger writes to the host's log, from the level in PERDURE_LOG up, or from info.
func Logger(g *host.Guest, s host.Settings) *slog.Logger {
	var least slog.Level
	if level := s.Vars["PERDURE_LOG"]; level != "" && least.UnmarshalText([]byte(level)) != nil {
		g.Log(int(slog.LevelWarn), "PERDURE_LOG must be debug, info, warn or error")
	}
	// The host adds the time.
	dropTime := func(groups []string, a slog.Attr) slog.Attr {
		if len(groups) == 0 && a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	logger := slog.New(slog.NewTextHandler(logWriter{g}, &slog.HandlerOptions{Level: least, ReplaceAttr: dropTime}))
	if s.Space == "" {
		return logger
	}
	return logger.With("space", s.Space)
}

// logWriter takes the text handler's lines, which start with their level.
type logWriter struct{ guest *host.Guest }

func (w logWriter) Write(line []byte) (int, error) {
	name, message, _ := bytes.Cut(bytes.TrimPrefix(line, []byte(slog.LevelKey+"=")), []byte(" "))
	var level slog.Level
	err := level.UnmarshalText(name)
	w.guest.Log(int(level), string(bytes.TrimSuffix(message, []byte("\n"))))
	return len(line), err
}
