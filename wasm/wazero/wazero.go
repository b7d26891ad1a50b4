//go:build !wasip1

// Package wazero hosts an agent's Wasm module in a Go program, without cgo.
package wazero

import (
	"context"
	"errors"
	"runtime"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/perdure/perdure/wasm/host"
	"github.com/perdure/perdure/wasm/internal/machine"
)

// Open compiles the module, or loads it from the cache, and returns its host.
func Open(ctx context.Context, o host.Options) (*host.Host, error) {
	return host.Open(ctx, machine.Engine{Name: "wazero", Compile: compile}, o)
}

type code struct {
	runtime wazero.Runtime
	cache   wazero.CompilationCache
	module  wazero.CompiledModule
}

func compile(ctx context.Context, wasm []byte, cacheDir string) (_ machine.Code, err error) {
	c := &code{cache: wazero.NewCompilationCache()}
	if cacheDir != "" {
		if c.cache, err = wazero.NewCompilationCacheWithDir(cacheDir); err != nil {
			return nil, err
		}
	}
	c.runtime = wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithCompilationCache(c.cache).WithDebugInfoEnabled(false))
	if c.module, err = c.runtime.CompileModule(experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)), wasm); err == nil {
		err = c.link(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// machineKey finds, in the context of a call, the machine whose instance is running.
type machineKey struct{}

func (c *code) link(ctx context.Context) error {
	builders := map[string]wazero.HostModuleBuilder{}
	for _, definition := range c.module.ImportedFunctions() {
		from, name, _ := definition.Import()
		if builders[from] == nil {
			builders[from] = c.runtime.NewHostModuleBuilder(from)
		}
		params, results := definition.ParamTypes(), definition.ResultTypes()
		builders[from].NewFunctionBuilder().WithGoModuleFunction(adapt(machine.Import(from, name), params), params, results).Export(name)
	}
	for _, builder := range builders {
		if _, err := builder.Instantiate(ctx); err != nil {
			return err
		}
	}
	return nil
}

func adapt(serve machine.Function, params []api.ValueType) api.GoModuleFunc {
	return func(ctx context.Context, caller api.Module, stack []uint64) {
		for i, param := range params {
			if param == api.ValueTypeI32 {
				stack[i] = uint64(api.DecodeU32(stack[i]))
			}
		}
		memory, _ := caller.Memory().Read(0, caller.Memory().Size())
		result, err := serve(ctx.Value(machineKey{}).(*machine.Machine), memory, stack)
		if err != nil {
			panic(err) // wazero's way to trap
		}
		if len(stack) > 0 {
			stack[0] = api.EncodeU32(result)
		}
	}
}

func (c *code) Instantiate(m *machine.Machine) (machine.Instance, error) {
	ctx := context.WithValue(context.Background(), machineKey{}, m)
	module, err := c.runtime.InstantiateModule(ctx, c.module, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil {
		return nil, err
	}
	return &instance{ctx: ctx, module: module, functions: map[string]api.Function{}}, nil
}

func (c *code) Close() error {
	return errors.Join(c.runtime.Close(context.Background()), c.cache.Close(context.Background()))
}

type instance struct {
	ctx    context.Context
	module api.Module
	// functions keeps each export, since each has a stack of its own that is costly to make.
	functions map[string]api.Function
}

func (i *instance) Call(export string, args ...uint32) (uint32, error) {
	if i.functions[export] == nil {
		if i.functions[export] = i.module.ExportedFunction(export); i.functions[export] == nil {
			return 0, errors.New("it does not export " + export)
		}
	}
	stack := make([]uint64, max(len(args), 1))
	for n, arg := range args {
		stack[n] = api.EncodeU32(arg)
	}
	err := i.functions[export].CallWithStack(i.ctx, stack)
	return api.DecodeU32(stack[0]), err
}

func (i *instance) Close() error { return i.module.Close(i.ctx) }
