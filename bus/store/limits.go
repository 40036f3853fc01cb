package store

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// unlimitedKey marks, in a stream's metadata, that the operator has chosen to give it no limit.
	unlimitedKey = "drover.unlimited"

	// The search for the broker's free room goes down from mostRoom, by a fifth at each step.
	mostRoom = 16 << 40
	// leastRoom is the least that is worth sharing out. A limit drops whatever is over it when it is set, so streams
	// that are in use need leastRoomInUse as a margin for what is written meanwhile.
	leastRoom      = 1 << 20
	leastRoomInUse = 64 << 20

	// sizingTime is how long one process may take to set the limits before another takes over.
	sizingTime = 5 * time.Second
)

var errSizing = errors.New("another process is setting the streams' limits")

// unsizedStream is a stream that has neither a limit nor the operator's word that it needs none.
type unsizedStream struct {
	info  *jetstream.StreamInfo
	share int64
}

// limitByDefault gives each stream that has no limit its share of half of the broker's free room, on top of what it holds.
// The other half is for the buckets, for other users of the broker, and for a disk that has less room after a restart.
//
// A broker that runs out of room refuses every write, so a deletion works only if a stream's own limit comes first.
func (c *Conn) limitByDefault(ctx context.Context) error {
	streams, err := c.unsizedStreams(ctx)
	if err != nil || len(streams) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sizingTime)
	defer cancel()
	probe, room, err := c.reserveFreeRoom(ctx, streams)
	if err != nil || room == 0 {
		return err
	}
	// The probe keeps other processes out until the limits are set. One that is left behind reserves one byte.
	defer func() { _ = c.js.DeleteStream(ctx, probe.Name) }()
	probe.MaxBytes = 1
	_, err = c.js.UpdateStream(ctx, probe)
	if exceedsCapacity(err) {
		// A cluster's server that has reserved more than it has refuses even to shrink a stream.
		err = c.js.DeleteStream(ctx, probe.Name)
	}
	if err != nil {
		return err
	}
	for _, layout := range c.layouts() {
		// Each is read again, since it may have grown or been given a limit meanwhile.
		stream, unsized, err := c.readUnsized(ctx, layout)
		if unsized {
			config := stream.info.Config
			config.MaxBytes = int64(stream.info.State.Bytes) + room/2/100*stream.share
			_, err = c.js.UpdateStream(ctx, config)
		}
		// A stream whose limit is refused works as before, and drover doctor reports it.
		if err != nil && !exceedsCapacity(err) {
			return err
		}
	}
	return nil
}

func (c *Conn) unsizedStreams(ctx context.Context) ([]unsizedStream, error) {
	var streams []unsizedStream
	for _, layout := range c.layouts() {
		stream, unsized, err := c.readUnsized(ctx, layout)
		if err != nil {
			return nil, err
		}
		if unsized {
			streams = append(streams, stream)
		}
	}
	return streams, nil
}

func (c *Conn) readUnsized(ctx context.Context, layout layout) (_ unsizedStream, unsized bool, err error) {
	if layout.share == 0 {
		return unsizedStream{}, false, nil
	}
	info, err := c.streamInfo(ctx, layout.config.Name)
	unsized = err == nil && info.Config.MaxBytes <= 0 && info.Config.Metadata[unlimitedKey] == ""
	return unsizedStream{&info, layout.share}, unsized, err
}

func (c *Conn) streamInfo(ctx context.Context, name string) (jetstream.StreamInfo, error) {
	return call[jetstream.StreamInfo](ctx, c, "INFO", stream{name: name}, struct{}{})
}

// reserveFreeRoom finds how much more each replica of the streams could store. A broker does not tell its clients
// its size, but it refuses a stream whose limit exceeds that or the account's. So this asks for an empty stream, the
// probe, with ever smaller limits. The room is 0 if no probe could be made.
func (c *Conn) reserveFreeRoom(ctx context.Context, streams []unsizedStream) (probe jetstream.StreamConfig, room int64, err error) {
	probe = jetstream.StreamConfig{
		Name: strings.ToUpper(string(c.Fleet)) + "_SIZING", Subjects: []string{c.Fleet.Subject("sizing")},
		// Asking again for an identical stream succeeds, so each process describes its own differently.
		Description: "Measures the broker's free room for a moment (" + rand.Text() + ")",
	}
	var used int64
	for _, stream := range streams {
		used += int64(stream.info.State.Bytes)
		probe.Replicas = max(probe.Replicas, stream.info.Config.Replicas)
	}
	least := int64(leastRoom)
	if used > leastRoom {
		least = leastRoomInUse
	}
	account, err := c.js.AccountInfo(ctx)
	if err != nil {
		return probe, 0, err
	}
	// Only a cluster's servers count what is stored against a new limit. A single server and an account do not.
	if c.NATS.ConnectedClusterName() != "" && account.Limits.MaxStore < 0 {
		used = 0
	}
	if err := c.awaitOtherProbe(ctx, probe.Name); err != nil {
		return probe, 0, err
	}
	for room = mostRoom; room >= least; room -= room / 5 {
		probe.MaxBytes = used + room
		_, err := c.js.CreateStream(ctx, probe)
		switch {
		case err == nil:
			return probe, room, nil
		case errorCode(err) == codeTooManyStreams:
			return probe, 0, nil
		case !exceedsCapacity(err):
			return probe, 0, err
		}
	}
	return probe, 0, nil
}

// awaitOtherProbe fails while another process has its probe, and removes one that was left behind.
func (c *Conn) awaitOtherProbe(ctx context.Context, name string) error {
	info, err := c.streamInfo(ctx, name)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil
	case err != nil:
		return err
	case info.TimeStamp.Sub(info.Created) < sizingTime:
		return Pending(errSizing)
	default:
		return c.js.DeleteStream(ctx, name)
	}
}

// The broker's codes for a stream that it will not make.
const (
	codeNoPeers           jetstream.ErrorCode = 10005
	codeTooManyStreams    jetstream.ErrorCode = 10027
	codeNoStorage         jetstream.ErrorCode = 10047
	codeOverAccountStream jetstream.ErrorCode = 10122
)

func exceedsCapacity(err error) bool {
	return slices.Contains([]jetstream.ErrorCode{codeNoPeers, codeNoStorage, codeOverAccountStream}, errorCode(err))
}

// withMetadata returns the configuration with one key of its metadata set, or removed if the value is empty.
func withMetadata(config jetstream.StreamConfig, key, value string) jetstream.StreamConfig {
	metadata := map[string]string{}
	maps.Copy(metadata, config.Metadata)
	delete(metadata, key)
	if value != "" {
		metadata[key] = value
	}
	config.Metadata = metadata
	return config
}
