package main

import (
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/certs"
	"github.com/terracefs/terrace/internal/report"
)

func (f *flags) addAccess(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.tokenFile, "token-file", "", "`file` with the token, which may change while the mover runs (or TERRACE_TOKEN_FILE)")
	cmd.Flags().StringVar(&f.caFile, "ca-file", os.Getenv("TERRACE_CA_FILE"), "`file` of the authorities to believe for https (or TERRACE_CA_FILE; default: the system's)")
	cmd.Flags().StringVar(&f.certFile, "cert-file", "", "certificate `file`, for TLS on --listen")
	cmd.Flags().StringVar(&f.keyFile, "key-file", "", "`file` with that certificate's key")
}

func (f *flags) client() (_ *api.Client, err error) {
	var token *access.Credential
	if f.tokenFile != "" {
		token, err = access.FromFile(f.tokenFile)
	} else {
		token, err = access.FromEnvironment()
	}
	switch {
	case err != nil:
		return nil, report.InputError{Err: err}
	case token == nil:
		return nil, report.BadInput("give --token-file a copy of mover.token in the mds's data folder, or set TERRACE_TOKEN to its contents")
	}
	return api.Connect(f.mds, token, certs.Trust{CAFile: f.caFile})
}

func (f *flags) listener(log *slog.Logger) (net.Listener, error) {
	if (f.certFile == "") != (f.keyFile == "") {
		return nil, report.BadInput("TLS needs both --cert-file and --key-file")
	}
	pair, err := certs.Load(f.certFile, f.keyFile, log)
	if err != nil {
		return nil, report.InputError{Err: err}
	}
	l, err := net.Listen("tcp", f.listen)
	if err != nil {
		return nil, err
	}
	return pair.Listener(l), nil
}
