# Pattern rules that build engines from .onnx and .pt files. Needs GNU Make 4.2.
#
#   KILN_OUT = out
#   KILN_FLAGS = --target tensorrt-rtx --fp16
#   all: out/encoder.engine
#   out/encoder.engine: KILN_FLAGS += --dim batch=1:4:8
#   include kiln.mk
#
# An engine is rebuilt when a file that it was made from is newer, and when its flags, kiln, TensorRT
# or the GPU have changed. Set KILN_OUT before the include.

KILN ?= kiln
KILN_OUT ?= .
kiln_prefix = $(filter-out ./,$(KILN_OUT:/=)/)

kiln_quote = '$(subst ','\'',$1)'
kiln_same = $(and $(findstring x$1,x$2),$(findstring x$2,x$1))

# The machine is examined once for each TensorRT that is named.
kiln_tensorrt = $(or $(lastword $(filter --tensorrt=%,$(subst --tensorrt ,--tensorrt=,$(strip $(KILN_FLAGS))))),--tensorrt=$(call kiln_quote,$(KILN_TENSORRT)))
kiln_memo = kiln_machine_$(shell printf %s $(kiln_tensorrt) | cksum | tr ' ' _)
kiln_examine = $(shell { $(KILN) --version; $(KILN) doctor --json $(kiln_tensorrt); } 2>/dev/null | cksum)
kiln_once = $(if $($1),,$(eval $1 := $(kiln_examine)))$($1)

# The flags are hashed, since they may hold the password of a remote cache.
kiln_stamp = $(shell printf %s $(call kiln_quote,$(strip $(KILN_FLAGS))) | cksum) $(call kiln_once,$(kiln_memo))
# A rule that always ran to refresh the stamp would keep `make -q` from ever being satisfied.
kiln_if_stale = $(if $(call kiln_same,$(strip $(file <$@.stamp)),$(kiln_stamp)),,kiln-stale)

define kiln_convert
@rm -f $(call kiln_quote,$@.stamp)
$(KILN) convert $(call kiln_quote,$<) -o $(call kiln_quote,$@) --depfile $(call kiln_quote,$@.d) $(KILN_FLAGS)
@echo '$(kiln_stamp)' > $(call kiln_quote,$@.stamp)
endef

export KILN_TENSORRT
kiln_goal := $(.DEFAULT_GOAL)

# Read first, since a $ in one of their names must not be expanded twice.
-include $(shell find $(KILN_OUT) -name '*.engine.d' 2>/dev/null | sed 's/ /\\ /g')

.SECONDEXPANSION:

$(kiln_prefix)%.engine: %.onnx $$(kiln_if_stale)
	$(kiln_convert)

$(kiln_prefix)%.engine: %.pt $$(kiln_if_stale)
	$(kiln_convert)

.PHONY: kiln-stale
kiln-stale:

.DEFAULT_GOAL := $(kiln_goal)
