package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/ops/console"
	"github.com/drover/drover/ops/gateway"
)

const (
	gatewayAddress = "127.0.0.1:7480"
	// tokenVariable has no flag, since others can read a command line.
	tokenVariable = variablePrefix + "TOKEN"
)

// gatewayFlags are what drover gateway and drover dev have in common.
type gatewayFlags struct {
	options gateway.Options
	listen  string
}

func (g *gatewayFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&g.listen, "listen", "", "the gateway's `address` (default "+gatewayAddress+")")
	flags.Var(parsedList(&g.options.Hosts, "name", gateway.ParseHost), "host", "a name that it answers to, beside localhost and IP addresses (repeatable)")
	flags.Var(parsedList(&g.options.Origins, "URL", gateway.ParseOrigin), "origin", "another site whose pages may call it (repeatable)")
}

func (g *gatewayFlags) open(tokenFile string) (_ net.Listener, err error) {
	g.options.Console = console.Handler()
	g.options.Tokens, err = gateway.NewTokens(os.Getenv(tokenVariable), tokenFile)
	if errors.Is(err, gateway.ErrNoToken) {
		return nil, exitf(exitRejected, "%w: put one in %s or in a --token-file; `openssl rand -hex 24` makes one", err, tokenVariable)
	} else if err != nil {
		return nil, exitError{exitRejected, err}
	}
	listener, err := net.Listen("tcp", cmp.Or(g.listen, gatewayAddress))
	if err != nil {
		return nil, exitError{exitRejected, err}
	}
	return listener, nil
}

func gatewayCommand() *cobra.Command {
	var broker brokerFlags
	var settings gatewayFlags
	var log logFlags
	var tokenFile, cert, key string
	command := &cobra.Command{
		Use:   "gateway",
		Short: "Serve a fleet over HTTP, with the web console",
		Long:  "Serve a fleet over HTTP, with the web console. Callers need the token in " + tokenVariable + ", or one from the --token-file.",
		Args:  arguments(0, 0),
	}
	flags := command.Flags()
	broker.add(flags, natsUsage)
	settings.add(flags)
	flags.Var(file(&tokenFile), "token-file", "lines of TOKEN [read|write] [PREFIX]; changes hold at once")
	flags.Var(file(&cert), "https-cert", "a certificate with which to serve HTTPS")
	flags.Var(file(&key), "https-key", "that certificate's key")
	log.add(flags, "the least level that is logged (default info)")

	command.RunE = func(*cobra.Command, []string) error {
		signals := catchSignals()
		settings.options.Log = log.logger(os.Stderr)
		if cert+key != "" {
			pair, err := tls.LoadX509KeyPair(cert, key)
			if err != nil {
				return exitf(exitRejected, "--https-cert and --https-key must be a pair: %w", err)
			}
			settings.options.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
		}
		listener, err := settings.open(tokenFile)
		if err != nil {
			return err
		}
		defer listener.Close()
		options, err := broker.options()
		if err != nil {
			return err
		}
		ctx := whileAdmitted(signals.first, &options)
		client, err := dial(options)
		if err != nil {
			return err
		}
		defer client.Close()
		if err := client.CheckBroker(); err != nil {
			return exitError{exitRejected, err}
		}
		settings.options.Log.Info().Stringer("address", listener.Addr()).Msg("ready")
		if err := gateway.New(client, settings.options).Serve(ctx, listener); err != nil || signals.first.Err() != nil {
			return err
		}
		return context.Cause(ctx)
	}
	return command
}
