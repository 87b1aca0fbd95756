package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/certs"
	"github.com/terracefs/terrace/internal/config"
)

// client asks for all groups, unless --group names one.
func (a *app) client() (*api.Client, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	return c.Only(a.group), nil
}

// connect needs the configuration only for what the environment does not say.
func (a *app) connect() (*api.Client, error) {
	address, trust := os.Getenv("TERRACE_API"), certs.Trust{CAFile: os.Getenv("TERRACE_CA_FILE")}
	token, err := access.FromEnvironment()
	if err != nil {
		return nil, err
	}
	c, err := a.config()
	switch {
	case err != nil && address != "" && token != nil:
		return api.Connect(address, token, trust)
	case err != nil:
		return nil, err
	}
	trust.CAFile = cmp.Or(trust.CAFile, c.API.CAFile)
	var others []string
	if address == "" {
		address, others = c.APIURL(), otherServers(c)
		if u, err := url.Parse(address); err == nil && len(c.Groups) == 0 { // groups' owners have certificates of their own
			trust.Name = certs.NameFor(c.API.CertFile, u.Hostname())
		}
	}
	if token == nil {
		token, err = access.FromFile(c.TokenPath())
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && a.configPath() == "":
		return nil, fmt.Errorf("%w; no mds has run here with the built-in configuration. Give --config or set TERRACE_CONFIG; "+
			"for an mds elsewhere, set TERRACE_API and TERRACE_TOKEN_FILE", err)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w; `mds serve` with this configuration writes it, at its start and on SIGHUP; or set TERRACE_TOKEN_FILE", err)
	case err != nil:
		return nil, fmt.Errorf("%w; run this as the mds's user, or set TERRACE_TOKEN_FILE", err)
	}
	client, err := api.Connect(address, token, trust)
	if err != nil {
		return nil, err
	}
	return client.OrElse(others), nil
}

// otherServers can answer while a group's own is away.
func otherServers(c *config.Config) (urls []string) {
	for _, g := range c.Groups {
		if view, err := c.ForGroup(g.Name); err == nil && g.Name != c.GroupName() {
			urls = append(urls, view.APIURL())
		}
	}
	return urls
}
