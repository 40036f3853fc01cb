package sandbox

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/drover/drover/testenv/programs"
)

func TestBubblewrapGoesOnIfTheWorkerDiesBeforeItHasToldItsChildsID(t *testing.T) {
	bwrap := programs.Bubblewrap(t)
	reader, writer, err := unbreakablePipe()
	if err != nil {
		t.Fatal(err)
	}
	reader.Close()
	defer writer.Close()
	command := exec.Command(bwrap, "--unshare-all", "--info-fd", "3", "--ro-bind", "/", "/", "true")
	command.ExtraFiles, command.SysProcAttr = []*os.File{writer}, &syscall.SysProcAttr{Setsid: true}
	if err := command.Run(); err != nil {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // its child, if that is left
		t.Fatal(err)
	}
}
