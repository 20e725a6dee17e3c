// Package web is the [http] listener, and the guards that stand before everything on it.
package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	headerTimeout   = 10 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 3 * time.Second
	maxHeaderBytes  = 64 << 10
)

// Server is a bound listener. Add handlers to Mux, then call Serve.
type Server struct {
	// Mux gets only requests that have passed the guards.
	Mux *http.ServeMux

	listener net.Listener
	token    string
	logger   *slog.Logger
}

// Listen binds address. With a token, every request must carry it; without one, the address must be a loopback one.
func Listen(address, token string, logger *slog.Logger) (*Server, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("http.listen: %w", err)
	}
	if token == "" && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("http.listen: other computers could reach %q: set a token, or listen on 127.0.0.1", address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("http.listen: %w: choose another port, or stop the program that has this one", err)
	}
	return &Server{Mux: http.NewServeMux(), listener: listener, token: token, logger: logger}, nil
}

// URL is where the server listens, such as http://127.0.0.1:8025.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() }

// Serve runs until ctx ends, which also ends the context of every request.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{
		Handler:           guard{token: s.token, next: s.Mux},
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s.listener) }()
	select {
	case err := <-failed:
		return errors.Join(fmt.Errorf("the HTTP listener failed: %w", err), server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close()
	}
	<-failed
	return nil
}

// Close releases the port of a server that never got to Serve. After Serve it does nothing.
func (s *Server) Close() error {
	if err := s.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
