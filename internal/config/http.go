package config

import "fmt"

// HTTP is the listener for the OpenAI-compatible endpoint and the status page.
type HTTP struct {
	// Listen is host:port.
	Listen string `toml:"listen" default:"127.0.0.1:8025"`
	Token  Secret `toml:"token"`
}

func (h *HTTP) finish(string) error {
	loopback, err := checkListen("http.listen", h.Listen)
	if err == nil && !loopback && !h.Token.IsSet() {
		return fmt.Errorf("http.listen: other computers could reach %q: add token_env, token_file or token_command, or listen on 127.0.0.1", h.Listen)
	}
	return err
}
