package api

import (
	"testing"

	"github.com/drover/drover/testenv/conformance"
	"github.com/drover/drover/testenv/model"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Agent{Driver: Driver{}, Model: model.ListedModel, OtherModel: model.OtherListedModel, Effort: "low", Whole: true})
}
