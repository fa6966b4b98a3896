# The host tool under ASan and UBSan, from the objects of `make unit`. tests/run.sh reads this
# after the Makefile.
$(BUILD)/sandbox-asan: $(call objects,san,$(HOST_SOURCES)) $(BUILD)/embedded.o
	$(CC) $(SANITIZERS) -o $@.new $^ $(LIBS) $(filter -ldl,$(SYSTEM_LIBS)) && mv -f $@.new $@
