package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/drover/drover/ops/dev"
	"github.com/drover/drover/schema"
)

func devCommand(out *console) *cobra.Command {
	options := dev.Options{Listen: "127.0.0.1:0"}
	var settings workerFlags
	command := &cobra.Command{
		Use:   "dev",
		Short: "Run a broker and workers on this machine",
		Long: "Run a broker on loopback, and workers, in one process. Your other drover commands find it by themselves;\n" +
			"drover run needs --nats dev. Ctrl-C drains the workers; a second one kills their agents.",
		Args: arguments(0, 0),
		RunE: func(*cobra.Command, []string) error { return runDev(out, options, &settings) },
	}
	flags := command.Flags()
	flags.StringVar(&options.Dir, "data", "", "the `folder` for streams and sessions' files (default: dev in your state folder)")
	flags.Var(count(&options.Workers, 2, 0), "workers", "how many workers to run")
	addFleetFlag(flags, &options.Fleet)
	settings.add(flags)
	out.addFlags(flags)
	return command
}

func runDev(out *console, options dev.Options, settings *workerFlags) (err error) {
	signals := catchSignals()
	if options.Worker, err = settings.resolve(signals.second); err != nil {
		return err
	}
	options.Worker.Name = "dev"
	if options.Dir == "" {
		if options.Dir, err = statePath("dev"); err != nil {
			return err
		}
	}
	lock, err := lockFile(filepath.Join(options.Dir, "dev.lock"))
	if errors.Is(err, errLocked) {
		return exitf(exitRejected, "another drover dev is using the data folder %s", options.Dir)
	} else if err != nil {
		return exitError{exitRejected, err}
	}
	defer lock.Close()
	address, err := claimDevAddress()
	if err != nil {
		return err
	}
	defer address.withdraw()

	fleet, err := dev.Start(signals.second, options)
	if err != nil {
		return causeOf(signals.second, exitError{exitRejected, err})
	}
	if err = address.publish(fleet.SecretURL()); err == nil {
		err = printWelcome(out, options, fleet.Bus().URL, address.file.Name())
	}
	if err == nil {
		select {
		case <-signals.first.Done():
		case <-fleet.Context().Done():
		}
	}
	if failure := cmp.Or(err, fleet.Close()); failure != nil {
		return exitError{exitFailed, failure}
	}
	return context.Cause(signals.second)
}

func printWelcome(out *console, options dev.Options, url, urlFile string) error {
	welcome := struct {
		URL     string       `json:"url"`
		URLFile string       `json:"url_file"`
		Fleet   schema.Fleet `json:"fleet"`
		Data    string       `json:"data"`
		Workers int          `json:"workers"`
		Agents  []string     `json:"agents"`
	}{URL: url, URLFile: urlFile, Fleet: options.Fleet, Data: options.Dir, Workers: options.Workers}
	// The example is a script, so it is for an agent without a model if there is one.
	example := fmt.Sprintf("--agent %s hello", options.Worker.Agents[0].Name)
	for _, agent := range options.Worker.Agents {
		welcome.Agents = append(welcome.Agents, agent.Name)
		if agent.Provider == nil {
			example = fmt.Sprintf("--agent %s 'uname -a'", agent.Name)
		}
	}
	drover := func(command string) string {
		if options.Fleet == schema.DefaultFleet {
			return "  drover " + command
		}
		return fmt.Sprintf("  drover %s --fleet %s", command, options.Fleet)
	}
	return printValue(out, welcome, joinPresent("\n",
		"Drover is up.\n"+columns([][]string{
			{"  broker", url},
			{"  workers", fmt.Sprint(options.Workers)},
			{"  agents", joinPresent(", ", welcome.Agents...)},
			{"  data", options.Dir},
		}),
		"Try, in another terminal:",
		drover("run --nats dev "+example),
		drover("send s1 "+example),
		drover("watch s1"),
		drover("ls"),
		fmt.Sprintf(`  nats --server "$(cat '%s')" sub '%s'`, urlFile, options.Fleet.Subject("evt", ">")),
	))
}
