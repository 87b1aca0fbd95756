package server

import (
	"context"
	"fmt"
	"net"

	"github.com/terracefs/terrace/internal/datadir"
)

// start has three stages. The first changes no metadata, and no caller is answered before the last.
func (s *Server) start() error {
	return inOrder(s.takePlace, s.openParts, s.serve)
}

// takePlace makes this the one mds of its shares, and finds the mistakes that need no metadata to be found.
func (s *Server) takePlace() error {
	return inOrder(
		s.chooseGroup,
		s.lockDataFolder,
		s.loadCertificates, // before the wait: a standby should not learn of a bad one at its takeover
		s.awaitOwnership,   // a standby stays here until the owner has gone
		s.takePorts,        // only now, since the service address comes with ownership
		s.loadS3Keys,       // as they are now, and not as when a standby began to wait
	)
}

// openParts builds each part on those before it.
func (s *Server) openParts() error {
	return inOrder(
		s.openNamespace,
		s.succeedLastOwner, // before anything writes to a file that it may have had open
		s.openShares,       // a group other than main gets its copy of the common records here
		s.openTokens,
		s.openHistory, // which notes the volumes and the objectives that the next steps change
		s.openVolumes,
		s.openKeeper, // the engine keeps the garbage that its last backup still needs
		s.openEngine,
		s.loadObjectives, // before a file can be placed
		s.openNFS,
		s.openAdopter, // before NFS is served, since a client may enter an unscanned folder at once
		s.openCheckers,
	)
}

// serve sets the parts going. They stop in the reverse order, so each outlasts those that call it.
func (s *Server) serve() error {
	s.run("nfs", func(ctx context.Context) error { return s.NFS.Serve(ctx, s.ports.nfs) })
	s.startEngine()
	s.startNFS3()
	s.onClose(s.finishCalls)
	s.startMover()
	if err := s.startFleet(); err != nil {
		return err
	}
	s.startGroups()
	if err := s.startChores(); err != nil {
		return err
	}
	s.startAdopter()
	s.startS3()
	s.noteStart()
	s.startAPI() // last, since its routes reach every other part
	return nil
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// chooseGroup narrows a configuration that has groups to the shares of this one.
func (s *Server) chooseGroup() (err error) {
	s.config, err = s.config.ForGroup(s.config.GroupName())
	return err
}

func (s *Server) lockDataFolder() error {
	lock, err := datadir.Lock(s.config.Data)
	if err == nil {
		s.closers = append(s.closers, lock.Close)
	}
	return err
}

// takePorts listens, so that a port that is taken stops the start. Whoever connects waits until serve.
func (s *Server) takePorts() (err error) {
	if s.ports.nfs, s.NFSAddr, err = s.listen("nfs", s.config.NFS.Listen); err != nil {
		return err
	}
	if s.ports.api, s.APIAddr, err = s.listen("api", s.config.API.Listen); err != nil {
		return err
	}
	if address := s.config.NFS3.Listen; address != "" {
		if s.ports.nfs3, s.NFS3Addr, err = s.listen("nfs3", address); err != nil {
			return err
		}
	}
	if address := s.config.S3.Listen; address != "" {
		s.ports.s3, s.S3Addr, err = s.listen("s3", address)
	}
	return err
}

func (s *Server) listen(key, address string) (net.Listener, net.Addr, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; free the port, or change %s.listen in the configuration", err, key)
	}
	s.onClose(func() { _ = l.Close() }) // its server may have closed it
	return s.underLease(l), l.Addr(), nil
}
